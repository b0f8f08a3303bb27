# The server's thread dies, and its admin port lives on. That alone may be a leader that stepped down, until callers are refused.
pod broker pod 'listen=tcp,0.0.0.0,7621 listen=tcp,0.0.0.0,7620 sleep=20 close' 'ports: [{containerPort: 7620}]'
service broker 'ports: [{port: 7620}]'
ready broker
routed broker
daemon producer "poll=$(cluster_ip broker),7620"
sleep 25
expect Warning ReadyWithoutListener Pod/broker 7620 'has been closed' 'turned away'
sleep 12
only_warning ReadyWithoutListener
