# One replica declares the port and the other does not yet. The message says which pod must go.
workload StatefulSet db 'replicas: 2, serviceName: db, updateStrategy: {type: OnDelete}' host listen=tcp,0.0.0.0,23010
crashes db
k patch statefulset db --type=json -p '[{"op": "add", "path": "/spec/template/spec/containers/0/ports", "value": [{"containerPort": 23010}]}]'
k delete pod db-1
expect Warning PortConflict Pod/db-1 db-0 'Delete that pod'
opens PortConflict 23010
k delete pod db-0
within 90 pods_match db "$READY and .spec.containers[0].ports" || fail "no replica that declares the port is Ready"
closes 45 PortConflict 23010
