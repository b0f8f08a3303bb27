# A host-network pod serves its metrics on loopback and declares nothing, as kube-scheduler does. A headless Service points a scraper at it.
pod planner host 'listen=tcp,127.0.0.1,7640'
service planner 'clusterIP: None, ports: [{port: 7640}]'
ready planner
pod collector pod 'poll=192.0.2.10,7640'
sleep 20
expect Warning ServiceUnreachable Service/planner '127\.0\.0\.1:7640' "pod $NS/collector"
