{{- $name := include "portwatch.namespace" . }}
{{- $makes := include "portwatch.makesNamespace" . }}
{{- /* Each namespace to render, and whether Helm must keep it when the release is uninstalled. */}}
{{- $keep := dict }}
{{- /* Helm deletes what an upgrade leaves out, unless the live object is marked. So all that the release owns stay in. */}}
{{- range (lookup "v1" "Namespace" "" "").items }}
{{- $marks := .metadata.annotations | default dict }}
{{- if and (eq (get $marks "meta.helm.sh/release-name") $.Release.Name) (eq (get $marks "meta.helm.sh/release-namespace") $.Release.Namespace) }}
{{- $isGivenUp := or (not $makes) (ne .metadata.name $name) (eq (get $marks "helm.sh/resource-policy") "keep") }}
{{- if or $.Release.IsUpgrade (and $makes (eq .metadata.name $name)) }}
{{- $_ := set $keep .metadata.name $isGivenUp }}
{{- end }}
{{- end }}
{{- end }}
{{- if and $makes (not (hasKey $keep $name)) }}
{{- $_ := set $keep $name false }}
{{- end }}
{{- range $namespace, $isKept := $keep }}
---
apiVersion: v1
kind: Namespace
metadata:
  name: {{ $namespace }}
  {{- $labels := dict "app.kubernetes.io/name" "portwatch" }}
  {{- range eq $namespace $name | ternary (list "enforce" "audit" "warn") list }}
  {{- $_ := set $labels (print "pod-security.kubernetes.io/" .) "privileged" }}
  {{- end }}
  {{- $annotations := dict "argocd.argoproj.io/sync-options" "Prune=false" }}
  {{- if $isKept }}
  {{- $_ := set $annotations "helm.sh/resource-policy" "keep" }}
  {{- end }}
  {{- include "portwatch.marks" (list $ $labels $annotations) | nindent 2 }}
{{- end }}
