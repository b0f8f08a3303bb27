# A server does not remove its socket's file, which a volume keeps across a restart. Its neighbour does, and is left alone.
volume='volumes: [{name: run, emptyDir: {}}]' mount='volumeMounts: [{name: run, mountPath: /var/app}]'
script careless pod 'actor unix=/var/app/careless.sock exit=0 && actor unix=/var/app/careless.sock' "$mount" "$volume"
script careful pod 'actor unix=/var/app/careful.sock,relink exit=0 && exec actor unix=/var/app/careful.sock,relink exit=1' "$mount" "$volume"
for name in careless careful; do crashes $name; done
expect Warning PortConflict Pod/careless '/var/app/careless\.sock' stale
sleep 5
only_warning PortConflict
