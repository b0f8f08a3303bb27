# A claim that is only a lock keeps a pod Pending, and a container outlives its pod.
lock() { pod "$1" host sleep=1 "ports: [{containerPort: $2}]"; }
lock first 23111
ready first
lock second 23111
apply <<<"{apiVersion: v1, kind: Pod, metadata: {name: ghost, labels: {app: ghost}}, spec: {terminationGracePeriodSeconds: 1,
  containers: [$(container main sleep=1)]}}"
ready ghost
cgroup=$(findmnt -nt cgroup2 -o TARGET | tail -n 1)/stray/pod$(k get pod ghost -o 'jsonpath={.metadata.uid}')
cgroup+=/$(k get pod ghost -o 'jsonpath={.status.containerStatuses[0].containerID}' | sed 's|.*/||')
mkdir -p "$cgroup"
daemon survivor await=/run/moved-23113 listen=tcp,0.0.0.0,23113
survivor=$!
echo $survivor >"$cgroup/cgroup.procs"
touch /run/moved-23113
socket sport = :23113
k delete pod ghost
expect Warning HostPortBlocked Pod/second 'give one another port'
expect Warning PortOrphaned Node/node-a 23113 "end pid $survivor"
opens HostPortBlocked 23111
opens PortOrphaned 23113
k delete pod second
lock second 23112
kill $survivor
ready second
closes 45 HostPortBlocked 23111
closes 45 PortOrphaned 23113
