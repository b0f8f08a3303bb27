# Two containers of one ordinary pod want the same port.
# tier: quick
pod app pod 'sleep=4 listen=tcp,0.0.0.0,8080' '' "$(container sidecar listen=tcp,::,8080)"
crashes app
expect Warning PortConflict Pod/app 8080 sidecar
