# One tenant's 200 finished pods are each within the caps. Together they must not stop the node's map from being written.
# lab: own
finished_pods 200 '{annotations: {"portwatch.kube/ignore": ("&" * 1024)}, labels: ([range(26) | {("label-\(.)"): ("v" * 63)}] | add)}'
sleep 25
pod holder host listen=tcp,0.0.0.0,21151
ready holder
pod loser host listen=tcp,0.0.0.0,21151
crashes loser
opens PortConflict 21151
replies 1 holder free 21151
