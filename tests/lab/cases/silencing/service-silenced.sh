# The annotation on a Service silences its finding, by the Service's own port, and its pods get none in its place.
pod legacy pod 'listen=tcp,127.0.0.1,7630'
service legacy 'ports: [{port: 7631, targetPort: 7630}]'
k annotate service legacy portwatch.kube/ignore=ServiceUnreachable:7631
ready legacy
routed legacy
daemon clerk "poll=$(cluster_ip legacy),7631"
why 1 'only on tcp 127.0.0.1:7630.*turned away.*Listen on 0.0.0.0' service/legacy
quiet 5
k annotate service legacy portwatch.kube/ignore-
expect Warning ServiceUnreachable Service/legacy 7630
