# Two unrelated pods both set SO_REUSEPORT. Both binds succeed, and each gets half the other's traffic.
# tier: quick
pod shop host 'listen=tcp,0.0.0.0,8443,reuseport'
pod blog host 'listen=tcp,0.0.0.0,8443,reuseport'
ready shop
ready blog
expect Warning PortShared Pod/shop 8443 blog
