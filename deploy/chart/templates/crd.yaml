{{- /* Helm never upgrades what is in crds/, so the definition is a template. */}}
{{- $definition := .Files.Get "crd/portmap.yaml" | fromYaml }}
{{- $_ := merge $definition.metadata (include "portwatch.marks" (list . (dict "app.kubernetes.io/name" "portwatch") dict) | fromYaml) }}
{{- toYaml $definition }}
