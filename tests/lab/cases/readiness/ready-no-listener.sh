# The server thread dies and closes the port; the process lives on and the pod stays Ready.
# tier: quick
pod api pod 'listen=tcp,0.0.0.0,8080 sleep=20 close' 'ports: [{containerPort: 8080}]'
ready api
expect Warning ReadyWithoutListener Pod/api 8080
