{{- /* The rule file, without the alerts that are turned off, and with the labels that the values give. */}}
{{- define "portwatch.alerts" -}}
{{- $values := .Values.prometheus.rules -}}
{{- $group := .Files.Get "alerts.yaml" | fromYaml | dig "groups" list | first -}}
{{- $settings := $values.alerts | default dict -}}
{{- $names := list -}}
{{- $rules := list -}}
{{- range $group.rules }}
{{- $names = append $names .alert }}
{{- $own := get $settings .alert | default dict }}
{{- if dig "enabled" true $own }}
{{- $_ := set . "labels" (merge dict ($own.labels | default dict) ($values.alertLabels | default dict) .labels) }}
{{- $_ := set .annotations "runbook_url" (replace "docs/findings.md" $values.runbookUrl .annotations.runbook_url) }}
{{- $rules = append $rules . }}
{{- end }}
{{- end }}
{{- range keys $settings }}
{{- if not (has . $names) }}
{{- fail (printf "prometheus.rules.alerts: there is no alert %s. There are %s" . (join ", " $names)) }}
{{- end }}
{{- end }}
{{- dict "groups" (list (set $group "rules" $rules)) | toYaml }}
{{- end }}
