# A supervisor starts a second server again and again, in pods where it is not PID 1. It did not come by exec.
loop='actor listen=tcp,0.0.0.0,7572 & while :; do sleep 2; actor listen=tcp,0.0.0.0,7572; done'
script shared pod "$loop" '' 'shareProcessNamespace: true'
script hostpid pod "$loop" '' 'hostPID: true'
for name in shared hostpid; do
  ready $name
  expect Warning PortConflict Pod/$name '^Container main cannot bind' 7572
done
