# A pod scans a Service's address again and again. All but one of those ports are missing.
server catalogue 7806
service catalogue 'ports: [{port: 7806}]'
routed catalogue
script auditor pod "while :; do for port in \$(seq 7810 7821); do nc -w 1 $(cluster_ip catalogue) \$port -e true & done; wait; sleep 2; done"
ready auditor
maps "any(.calls.logs[] | select(.namespace == \$ns).outgoing[]?; test(\" 7815 .*lasting\"))"
quiet 60
