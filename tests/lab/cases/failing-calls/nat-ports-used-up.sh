# The node's source NAT has two ports for a server outside, and a pod wants more. Now and then a call gets one.
outsider partner 5
from partner listen=tcp,0.0.0.0,7802
iptables -w -t nat -I POSTROUTING -d 198.51.100.22 -p tcp -j SNAT --to-source 198.51.100.21:20000-20001
script exporter pod 'while :; do (sleep 4 | nc -w 2 198.51.100.22 7802) & sleep 0.5; done'
ready exporter
PATIENCE=100 expect Warning CallsFailing Pod/exporter 'source NAT on node-a' '198\.51\.100\.22:7802'
only_warning CallsFailing
