# The Service's targetPort is a name that no container port has, so it gets no endpoints although its pod is Ready.
# tier: quick
pod wiki pod 'listen=tcp,0.0.0.0,7330' 'ports: [{name: site, containerPort: 7330}]'
service wiki 'ports: [{port: 80, targetPort: http}]'
ready wiki
refuses "$(cluster_ip wiki)" 80
sleep 110
expect Normal ServicePortUnserved Service/wiki http site
