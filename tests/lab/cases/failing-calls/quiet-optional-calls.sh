# A healthy pod keeps calling a collector on localhost that is not there, and an update server that never answers.
outsider updates 4
ip netns exec updates iptables -w -A INPUT -j DROP
pod shop pod listen=tcp,0.0.0.0,7745 '' "$(container traces 'pause=2 poll=127.0.0.1,4317'), $(container news 'pause=2 poll=198.51.100.18,443')"
ready shop
quiet 120
sees_failing 4317
sees_failing 443 '.to == "198.51.100.18"'
replies 0 '198\.51\.100\.18:443.*may be optional' why pod/shop
