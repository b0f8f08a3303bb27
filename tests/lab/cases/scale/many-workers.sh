# A web server with SO_REUSEPORT on a large node, and an unprivileged pod whose 1,000 workers inherit 4,000 listeners.
# lab: own
daemon webserver listens=12000,100,192 workers=192
pod prefork pod 'listens=12000,4000,1 workers=1000' 'securityContext: {runAsUser: 1000}'
daemon incumbent listen=tcp,0.0.0.0,7570
ready prefork
socket sport = :12099
sleep 40
pod loser host 'listen=tcp,0.0.0.0,7570'
crashes loser
expect Warning PortConflict Pod/loser 7570 incumbent
