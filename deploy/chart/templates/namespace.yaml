{{- $name := include "portwatch.namespace" . }}
{{- $found := lookup "v1" "Namespace" "" $name }}
{{- /* Another's namespace is left alone, since uninstalling would delete it. */}}
{{- $isOthers := and $found (ne (dig "metadata" "annotations" "meta.helm.sh/release-name" "" $found) .Release.Name) }}
{{- /* Helm 3 fails on a namespace that its --create-namespace has just made. */}}
{{- $isHelms := and (eq $name .Release.Namespace) (hasPrefix "v3." .Capabilities.HelmVersion.Version) }}
{{- if and .Values.namespace.create (not $isOthers) (not $isHelms) }}
apiVersion: v1
kind: Namespace
metadata:
  name: {{ $name }}
  labels:
    app.kubernetes.io/name: portwatch
    pod-security.kubernetes.io/enforce: privileged
    pod-security.kubernetes.io/audit: privileged
    pod-security.kubernetes.io/warn: privileged
{{- end }}
