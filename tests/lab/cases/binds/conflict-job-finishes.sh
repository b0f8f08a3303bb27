# Jobs lose their port, and finish once it is free: in the same pod, and in a new one.
daemon busy listen=tcp,0.0.0.0,7578 listen=tcp,0.0.0.0,7579
holder=$!
socket sport = :7579
job() {
  apply <<<"{apiVersion: batch/v1, kind: Job, metadata: {name: $1}, spec: {template: {metadata: {labels: {app: $1}},
    spec: {hostNetwork: true, restartPolicy: $2, containers: [$(container main "listen=tcp,0.0.0.0,$3 exit=0")]}}}}"
}
job same OnFailure 7578
job fresh Never 7579
expect Warning PortConflict Pod/same 7578 busy
expect Warning PortConflict Pod/fresh 7579 busy
opens PortConflict 7578 7579
kill $holder
k wait --for=condition=Complete --timeout=120s job/same job/fresh
for port in 7578 7579; do closes 45 PortConflict $port; done
