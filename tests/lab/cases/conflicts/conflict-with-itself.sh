# One program is set to open a port twice, and exits at once. Its first socket is closed before anybody can look.
pod tcp pod 'listen=tcp,0.0.0.0,8080 listen=tcp,::,8080'
pod udp pod 'listen=udp,127.0.0.1,8125 listen=udp,0.0.0.0,8125'
crashes tcp
crashes udp
expect Warning PortConflict Pod/tcp '0.0.0.0:8080 is held by the same container .process actor'
expect Warning PortConflict Pod/udp '127.0.0.1:8125 is held by the same container .process actor'
refuse 5 '(.on == "Pod/tcp" or .on == "Pod/udp") and (.message | contains("had gone"))'
