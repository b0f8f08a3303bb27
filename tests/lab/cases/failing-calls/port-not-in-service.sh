# A caller dials the cluster IP with the pod's port, and not the Service's. No rule matches, and it times out.
# tier: quick
server archive 7735
service archive 'ports: [{port: 80, targetPort: 7735}]'
routed archive
pod uploader pod "poll=$(cluster_ip archive),7735"
ready uploader
within 30 reaches uploader "$(cluster_ip archive)" 80 || fail "setup: the right port does not work"
! reaches uploader "$(cluster_ip archive)" 7735 || fail "setup: the wrong port works"
PATIENCE=100 expect Warning CallsFailing Pod/uploader archive 7735 '\b80\b'
only_warning CallsFailing
replies 1 uploader why service/archive
