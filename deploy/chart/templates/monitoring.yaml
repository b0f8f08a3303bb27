{{- $namespace := include "portwatch.namespace" . }}
{{- $labels := dict "app.kubernetes.io/name" "portwatch" }}
{{- with .Values.prometheus.podMonitor }}
{{- if .enabled }}
{{- if not $.Values.prometheus.enabled }}
{{- fail "prometheus.podMonitor.enabled needs prometheus.enabled" }}
{{- end }}
---
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: portwatch
  namespace: {{ $namespace }}
  {{- include "portwatch.marks" (list $ (merge dict $labels (.labels | default dict)) dict) | nindent 2 }}
spec:
  selector:
    matchLabels:
      {{- toYaml $labels | nindent 6 }}
  podMetricsEndpoints:
    - port: metrics
      interval: {{ .interval }}
{{- end }}
{{- end }}
{{- with .Values.prometheus.rules }}
{{- if .enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: portwatch
  namespace: {{ $namespace }}
  {{- include "portwatch.marks" (list $ (merge dict $labels (.labels | default dict)) dict) | nindent 2 }}
spec:
  {{- include "portwatch.alerts" $ | nindent 2 }}
{{- end }}
{{- end }}
{{- with .Values.dashboards }}
{{- if .enabled }}
{{- range $path, $_ := $.Files.Glob "dashboards/*.json" }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: portwatch-dashboard-{{ base $path | trimSuffix ".json" }}
  namespace: {{ $.Values.dashboards.namespace | default $namespace }}
  {{- include "portwatch.marks" (list $ (merge dict $labels ($.Values.dashboards.labels | default dict)) $.Values.dashboards.annotations) | nindent 2 }}
data:
  portwatch-{{ base $path }}: |
    {{- $.Files.Get $path | replace "\"docs/findings.md\"" (toJson $.Values.prometheus.rules.runbookUrl) | trim | nindent 4 }}
{{- end }}
{{- end }}
{{- end }}
