# shellcheck shell=bash
# Pods that run this machine's programs, through hostPath volumes.

APP_FOLDERS=(/usr /lib /lib64 /etc /run/apps)

# app NAME NETWORK COMMAND [CONTAINER_FIELDS] [SPEC_FIELDS]: COMMAND is a flow-style list. It runs in the last of the folders.
app() {
  local folder index=0 mounts='' volumes=''
  for folder in "${APP_FOLDERS[@]}"; do
    [[ -e $folder ]] || continue
    mounts+="{name: v$((++index)), mountPath: $folder, readOnly: true}, " volumes+="{name: v$index, hostPath: {path: $folder}}, "
  done
  apply <<<"{apiVersion: v1, kind: Pod, metadata: {name: $1, labels: {app: $1}}, spec: {hostNetwork: $([[ $2 == host ]] && echo true || echo false),
    terminationGracePeriodSeconds: 1, volumes: [$volumes],
    containers: [{name: main, image: lab.local/busybox:1, workingDir: ${APP_FOLDERS[-1]}, command: $3, volumeMounts: [$mounts], ${4:-}}], ${5:-}}}"
}
tcp_probe() { echo "readinessProbe: {tcpSocket: {port: $1}, periodSeconds: 2}"; }
