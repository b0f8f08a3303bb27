{{- /* Helm never upgrades what is in crds/, so the definition is a template. */}}
{{- $definition := .Files.Get "crd/portmap.yaml" | fromYaml }}
{{- include "portwatch.refuseIfBeingDeleted" $definition }}
{{- $annotations := dict }}
{{- if include "portwatch.seesCluster" . }}
{{- $_ := set $annotations "portwatch.kube/namespaces" (include "portwatch.manifestNamespaces" .) }}
{{- end }}
{{- $_ := merge $definition.metadata (include "portwatch.marks" (list . (dict "app.kubernetes.io/name" "portwatch") $annotations) | fromYaml) }}
{{- /* The agents lose the right to write before they can say that they stop. A default is applied as a map is read, so this says it for them. */}}
{{- if not .Values.events }}
{{- $_ := set (first $definition.spec.versions).schema.openAPIV3Schema.properties.status.properties.agent.properties.stopped "default" true }}
{{- end }}
{{- toYaml $definition }}
