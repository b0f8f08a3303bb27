{{- define "portwatch.namespace" -}}
{{ .Values.namespace.name | default .Release.Namespace }}
{{- end }}

{{- /* It takes (list $ LABELS ANNOTATIONS), and adds the common ones. */}}
{{- define "portwatch.marks" -}}
{{- $values := (first .).Values -}}
labels:
  {{- merge dict (index . 1) ($values.commonLabels | default dict) | toYaml | nindent 2 }}
{{- with merge dict (last . | default dict) ($values.commonAnnotations | default dict) }}
annotations:
  {{- toYaml . | nindent 2 }}
{{- end }}
{{- end }}

{{- define "portwatch.isOpenShift" }}{{ if .Capabilities.APIVersions.Has "security.openshift.io/v1" }}true{{ end }}{{ end }}

{{- /* These take (list $ COMPONENT), where COMPONENT is "agent" or "controller". */}}

{{- define "portwatch.labels" -}}
app.kubernetes.io/name: portwatch
app.kubernetes.io/component: {{ last . }}
{{- end }}

{{- define "portwatch.metadata" -}}
namespace: {{ include "portwatch.namespace" (first .) }}
{{ include "portwatch.clusterMetadata" . }}
{{- end }}

{{- define "portwatch.clusterMetadata" -}}
name: portwatch-{{ last . }}
{{ include "portwatch.marks" (list (first .) (include "portwatch.labels" . | fromYaml) dict) }}
{{- end }}

{{- define "portwatch.podMetadata" -}}
{{- $own := get (first .).Values (last .) -}}
{{- include "portwatch.marks" (list (first .) (merge (include "portwatch.labels" . | fromYaml) ($own.podLabels | default dict)) $own.podAnnotations) }}
{{- end }}

{{- define "portwatch.pod" -}}
{{- $values := (first .).Values -}}
{{- $own := get $values (last .) -}}
serviceAccountName: portwatch-{{ last . }}
enableServiceLinks: false
{{- range $key, $value := merge (pick $own "priorityClassName" "nodeSelector" "tolerations") (pick $values "imagePullSecrets") }}
{{- if $value }}
{{ dict $key $value | toYaml }}
{{- end }}
{{- end }}
{{- if and $values.otlp.endpoint $values.otlp.tls.secretName }}
volumes:
  - name: otlp-tls
    secret:
      secretName: {{ $values.otlp.tls.secretName | quote }}
{{- end }}
{{- end }}

{{- /* It ends in the list of variables, so that a caller can add to it. */}}
{{- define "portwatch.container" -}}
{{- $root := first . -}}
{{- $values := $root.Values -}}
{{- $image := $values.image -}}
{{- $tag := kindIs "float64" $image.tag | ternary (int64 $image.tag) $image.tag | default $root.Chart.AppVersion -}}
image: {{ $image.repository }}{{ if $image.digest }}@{{ $image.digest }}{{ else }}:{{ $tag }}{{ end }}
imagePullPolicy: {{ $image.pullPolicy }}
args: [{{ last . }}]
{{- with (get $values (last .)).resources }}
resources:
  {{- toYaml . | nindent 2 }}
{{- end }}
startupProbe:
  exec:
    command: [/usr/local/bin/portwatch, ready]
  periodSeconds: 2
  timeoutSeconds: 5
  failureThreshold: 150
terminationMessagePolicy: FallbackToLogsOnError
{{- if $values.prometheus.enabled }}
ports:
  - name: metrics
    containerPort: {{ $values.prometheus.port }}
{{- end }}
{{- if and $values.otlp.endpoint $values.otlp.tls.secretName }}
volumeMounts:
  - name: otlp-tls
    mountPath: /etc/portwatch/otlp
    readOnly: true
{{- end }}
env:
  {{- include "portwatch.env" $values | trim | nindent 2 }}
{{- end }}

{{- /* A variable for each entry of a dict that is not empty. */}}
{{- define "portwatch.variables" -}}
{{- range $name, $value := . }}
{{- if $value }}
- name: {{ $name }}
  value: {{ $value | quote }}
{{- end }}
{{- end }}
{{- end }}

{{- define "portwatch.env" -}}
{{- $address := contains ":" .prometheus.address | ternary (printf "[%s]" .prometheus.address) .prometheus.address -}}
{{- include "portwatch.variables" (dict
  "PORTWATCH_READY_FILE" "/dev/shm/portwatch-ready"
  "PORTWATCH_EVENTS" (.events | ternary "on" "off")
  "PORTWATCH_REDACT" .redact
  "PORTWATCH_NODE_PORT_RANGE" .nodePortRange
  "PORTWATCH_API_SERVER" .apiServer
  "PORTWATCH_IGNORE" (join "," .ignore)
  "PORTWATCH_IGNORE_PROCESS" (join "," .ignoreProcesses)
  "PORTWATCH_LOG_FORMAT" .log.format
  "PORTWATCH_LOG_LEVEL" .log.level
  "PORTWATCH_METRICS_LISTEN" (and .prometheus.enabled (printf "%s:%d" $address (int .prometheus.port)))) }}
{{- if .otlp.endpoint }}
- name: NODE_IP
  valueFrom:
    fieldRef: {fieldPath: status.hostIP}
{{- $tls := .otlp.tls }}
{{- if ne (empty $tls.certificate) (empty $tls.key) }}
{{- fail "otlp.tls.certificate and otlp.tls.key go together" }}
{{- end }}
{{- if and $tls.secretName (not (hasPrefix "https://" .otlp.endpoint)) }}
{{- fail "otlp.tls.secretName needs an otlp.endpoint that starts with https://" }}
{{- end }}
{{- /* An IPv6 address comes with no brackets, so without a port its last group would be read as one. */}}
{{- $defaultPort := hasPrefix "https://" .otlp.endpoint | ternary "443" "80" }}
{{- $endpoint := regexReplaceAll `^(https?://\$\(NODE_IP\))([/?]|$)` .otlp.endpoint (print "${1}:" $defaultPort "${2}") }}
{{- include "portwatch.variables" (dict
  "OTEL_EXPORTER_OTLP_ENDPOINT" $endpoint
  "OTEL_EXPORTER_OTLP_PROTOCOL" .otlp.protocol
  "OTEL_EXPORTER_OTLP_COMPRESSION" .otlp.compression
  "OTEL_METRIC_EXPORT_INTERVAL" (mul .otlp.intervalSeconds 1000)
  "OTEL_EXPORTER_OTLP_CERTIFICATE" (and $tls.secretName $tls.ca (print "/etc/portwatch/otlp/" $tls.ca))
  "OTEL_EXPORTER_OTLP_CLIENT_CERTIFICATE" (and $tls.secretName $tls.certificate (print "/etc/portwatch/otlp/" $tls.certificate))
  "OTEL_EXPORTER_OTLP_CLIENT_KEY" (and $tls.secretName $tls.key (print "/etc/portwatch/otlp/" $tls.key))) }}
{{- if .otlp.headers.secretName }}
- name: OTEL_EXPORTER_OTLP_HEADERS
  valueFrom:
    secretKeyRef:
      name: {{ .otlp.headers.secretName | quote }}
      key: {{ .otlp.headers.key | quote }}
{{- end }}
{{- end }}
{{- end }}

{{- /* A ServiceAccount, and its binding to the ClusterRole of the same name. */}}
{{- define "portwatch.account" -}}
apiVersion: v1
kind: ServiceAccount
metadata:
  name: portwatch-{{ last . }}
  namespace: {{ include "portwatch.namespace" (first .) }}
  {{- $annotations := ((get (first .).Values (last .)).serviceAccount | default dict).annotations }}
  {{- include "portwatch.marks" (list (first .) (include "portwatch.labels" . | fromYaml) $annotations) | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  {{- include "portwatch.clusterMetadata" . | nindent 2 }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: portwatch-{{ last . }}
subjects:
  - kind: ServiceAccount
    name: portwatch-{{ last . }}
    namespace: {{ include "portwatch.namespace" (first .) }}
{{- end }}
