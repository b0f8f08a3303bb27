# Listeners on a NodePort's number whose traffic it does not take: another protocol, and the Service's own backend.
# The Services come first: until its Service exists, a backend is at risk like any other listener.
service web 'type: NodePort, ports: [{port: 80, nodePort: 31001}]'
service backend 'type: NodePort, ports: [{port: 31002, nodePort: 31002}]'
pod other-protocol host 'bind=udp,0.0.0.0,31001'
pod backend host 'listen=tcp,0.0.0.0,31002'
pod early host 'listen=tcp,0.0.0.0,31003'
for name in other-protocol backend early; do ready $name; done
sees listener 31002 backend
opens PortInNodePortRange 31003
service early 'type: NodePort, ports: [{port: 31003, nodePort: 31003}]'
closes 45 PortInNodePortRange 31003
expect Normal PortInNodePortRange Pod/other-protocol 31001
refuse 15 '(.on != "Node/node-a" and .type == "Warning") or .on == "Pod/backend"'
