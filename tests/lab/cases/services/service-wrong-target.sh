# The pod is Ready on its own port, and the Service still sends traffic to the chart's default.
# tier: quick
pod catalog pod 'listen=tcp,0.0.0.0,7301' 'ports: [{containerPort: 7301}], readinessProbe: {tcpSocket: {port: 7301}, periodSeconds: 2}'
service catalog 'ports: [{port: 80, targetPort: 7300}]'
ready catalog
routed catalog
refuses "$(cluster_ip catalog)" 80
daemon shopper "poll=$(cluster_ip catalog),80"
sleep 20
expect Warning ServiceUnreachable Service/catalog 7300 7301 targetPort
[[ -n $SYMPTOMS_ONLY || $("$PORTWATCH" why service/catalog -n "$NS" || true) == *7301* ]] || fail "why does not name the real port"
