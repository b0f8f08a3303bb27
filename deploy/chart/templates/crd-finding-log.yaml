{{- $definition := .Files.Get "crd/findinglog.yaml" | fromYaml }}
{{- include "portwatch.refuseIfBeingDeleted" $definition }}
{{- $_ := merge $definition.metadata (include "portwatch.marks" (list . (dict "app.kubernetes.io/name" "portwatch") dict) | fromYaml) }}
{{- toYaml $definition }}
