# A non-root process wants a privileged port. Nobody holds it.
# tier: quick
pod ingress host 'listen=tcp,0.0.0.0,81' 'securityContext: {runAsUser: 101}'
crashes ingress
expect Warning BindFailed Pod/ingress 81 NET_BIND_SERVICE
refuse 1 '.reason == "PortConflict" and .on == "Pod/ingress"'
