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
  labels:
    app.kubernetes.io/name: portwatch
    {{- if eq $namespace $name }}
    pod-security.kubernetes.io/enforce: privileged
    pod-security.kubernetes.io/audit: privileged
    pod-security.kubernetes.io/warn: privileged
    {{- end }}
  annotations:
    argocd.argoproj.io/sync-options: Prune=false
    {{- if $isKept }}
    helm.sh/resource-policy: keep
    {{- end }}
{{- end }}
