# One caller is refused, and a firewall drops another's calls. Each is a peer that fails, until the firewall's rule is gone.
server ledger 7655
service ledger 'ports: [{name: open, port: 80, targetPort: 7655}]'
routed ledger
drop FORWARD -p tcp --dport 7655
script teller pod "while :; do nc -w 1 $(cluster_ip ledger) 80 -e true; sleep 1; done"
pod auditor pod "pause=2 poll=$(pod_ip ledger),7656"
PATIENCE=150 replies 0 '7655/tcp +pod @/teller +0 .*failing: unanswered \(filter\)' peers service/ledger
replies 0 '7656/tcp +pod @/auditor +0 .*failing: refused \(no-socket\)' peers pod/ledger
replies 0 'pod @/teller +service @/ledger +80/tcp .*failing' peers
replies 0 'flowchart LR.*"pod @/teller".*-\.->\|"80/tcp, unanswered"\|' peers -o mermaid
iptables -w -D FORWARD -p tcp --dport 7655 -j DROP
PATIENCE=30 replies 0 '7655/tcp +pod @/teller +[01] .* ok ' peers service/ledger
