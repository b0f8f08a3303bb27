# A container outlives its pod. The kubelet would end one under its own cgroups, so this one is put beside them.
# tier: quick
apply <<<"{apiVersion: v1, kind: Pod, metadata: {name: ghost, labels: {app: ghost}}, spec: {terminationGracePeriodSeconds: 1,
  containers: [$(container main sleep=1)]}}"
ready ghost
id=$(k get pod ghost -o 'jsonpath={.status.containerStatuses[0].containerID}' | sed 's|.*/||')
cgroup=$(findmnt -nt cgroup2 -o TARGET | tail -n 1)/stray/pod$(k get pod ghost -o 'jsonpath={.metadata.uid}')/$id
mkdir -p "$cgroup"
daemon survivor await=/run/stray-moved listen=tcp,0.0.0.0,22010
echo $! >"$cgroup/cgroup.procs"
touch /run/stray-moved
socket sport = :22010
refuse 10 '.reason == "PortOrphaned" and port("22010")'
k delete pod ghost
expect Warning PortOrphaned Node/node-a 22010 "$NS/ghost" "${id:0:12}" "pid $!"
