{{- if hasKey (.Values.commonAnnotations | default dict) "helm.sh/hook" }}
{{- fail "commonAnnotations cannot hold helm.sh/hook: Helm deletes a hook's objects, and so would delete the namespace" }}
{{- end }}
{{- $name := include "portwatch.namespace" . }}
{{- $inManifest := include "portwatch.manifestNamespaces" . | fromJsonArray }}
{{- range $inManifest }}
---
{{ include "portwatch.namespaceObject" (list $ . dict) }}
{{- end }}
{{- /* What a hook makes is in no manifest, so neither a rollback nor --cleanup-on-fail deletes it. A hook's default policy would. */}}
{{- if and (include "portwatch.makesNamespace" .) (not (has $name $inManifest)) }}
---
{{ include "portwatch.namespaceObject" (list $ $name (dict "helm.sh/hook" "pre-upgrade" "helm.sh/hook-delete-policy" "hook-failed")) }}
{{- end }}
