# Every worker tries the metrics port. The first gets it and serves for all, and the others carry on, as designed.
# tier: quick
script storefront pod 'for i in 1 2 3; do actor listen=tcp,0.0.0.0,7460,reuseport listen=tcp,0.0.0.0,7461,optional & sleep 1; done; wait' \
  'ports: [{containerPort: 7460}, {containerPort: 7461}], readinessProbe: {tcpSocket: {port: 7461}, periodSeconds: 2}'
ready storefront
logs storefront 'in use'
excuses own-container 7461 storefront
quiet 25
