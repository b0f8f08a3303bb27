# One of a Service's two Ready pods never opened the port. The Event goes on that pod, and names the pod that calls.
pod sound pod 'listen=tcp,0.0.0.0,7610 listen=tcp,0.0.0.0,7611'
pod lame pod 'listen=tcp,0.0.0.0,7611'
k label pod sound lame team=search
apply <<<'{apiVersion: v1, kind: Service, metadata: {name: search}, spec: {selector: {team: search}, ports: [{port: 7610}]}}'
for name in sound lame; do ready $name; done
why 0 'All is well' pod/sound
pod seeker pod "poll=$(cluster_ip search),7610"
expect Warning ReadyWithoutListener Pod/lame 7610 "Service $NS/search" "pod $NS/seeker"
only_warning ReadyWithoutListener
why 1 '1 of 2 listen on 7610. Pod lame listens on tcp 0.0.0.0:7611' search
why 2 'there is no Service "serach"' svc/serach
