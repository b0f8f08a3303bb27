# One loser's annotation says that its conflict is known. The other's is misspelt, and silences nothing.
# tier: quick
daemon incumbent listen=tcp,0.0.0.0,22009
socket sport = :22009
loser() {
  apply <<<"{apiVersion: v1, kind: Pod, metadata: {name: $1, labels: {app: $1}, annotations: {portwatch.kube/ignore: '$2'}},
    spec: $(spec host listen=tcp,0.0.0.0,22009)}"
}
loser known PortConflict:22009
loser misspelt PortConflikt
crashes known
crashes misspelt
expect Warning InvalidIgnore Pod/misspelt PortConflikt
expect Warning PortConflict Pod/misspelt 22009 incumbent
refuse 3 '.on == "Pod/known"'
