# Failed binds that the program expects and gets past.
# tier: quick
pod both-stacks pod 'listen=tcp,::,5432 listen=tcp,0.0.0.0,5432,optional'
pod optional-v6 pod 'listen=tcp,0.0.0.0,6379 listen=tcp,2001:db8::1,6379,optional'
pod feature-test pod 'bind=tcp,2001:db8::1,0,optional listen=tcp,0.0.0.0,8080'
for name in both-stacks optional-v6 feature-test; do ready $name; done
# A configuration test beside the running server.
k exec feature-test -- actor listen=tcp,0.0.0.0,8080,optional exit=0
excuses own-container 5432 both-stacks
excuses holds-another-address 6379 optional-v6
excuses asks-for-any-port '' feature-test
excuses own-container 8080 feature-test
refuse 20 '.on != "Node/node-a" and .type == "Warning"'
