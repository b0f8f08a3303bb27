# A tool under kubectl exec dies on its server's port again and again, in pods whose server is not PID 1.
script shared pod 'actor listen=tcp,0.0.0.0,7571' '' 'shareProcessNamespace: true'
script hostpid pod 'actor listen=tcp,0.0.0.0,7571; echo stopped' '' 'hostPID: true'
script plain pod 'actor listen=tcp,0.0.0.0,7571; echo stopped'
for name in shared hostpid plain; do
  ready $name
  within 30 eval "k exec $name -- netstat -tln | grep :7571" || fail "setup: $name does not listen"
  for _ in 1 2 3 4; do k exec $name -- sh -c 'actor listen=tcp,0.0.0.0,7571 || exit 1' && fail "setup: the tool got the port"; done
  excuses own-container 7571 $name
done
quiet 15
