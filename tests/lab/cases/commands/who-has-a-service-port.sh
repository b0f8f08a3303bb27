# Only a Service and its pod have the port. `who` says so, or says how to ask.
server db 7590
service db 'ports: [{port: 7590}]'
replies 0 . why service/db
replies 0 'service @/db|--pod-network' who 7590
