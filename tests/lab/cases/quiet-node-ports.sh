# Listeners on a NodePort's number whose traffic it does not take: another protocol, and the Service's own backend.
pod other-protocol host 'bind=udp,0.0.0.0,31001'
pod backend host 'listen=tcp,0.0.0.0,31002'
service web 'type: NodePort, ports: [{port: 80, nodePort: 31001}]'
service backend 'type: NodePort, ports: [{port: 31002, nodePort: 31002}]'
for name in other-protocol backend; do ready $name; done
expect Normal PortInNodePortRange Pod/other-protocol 31001
refuse 15 '(.on != "Node/node-a" and .type == "Warning") or .on == "Pod/backend"'
