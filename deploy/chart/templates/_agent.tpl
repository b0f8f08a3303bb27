{{- /* The user's affinity, without the nodes that are no machine. The agent tolerates their taints, and would stay Pending. */}}
{{- define "portwatch.agentAffinity" -}}
{{- $isMachine := list
  (dict "key" "eks.amazonaws.com/compute-type" "operator" "NotIn" "values" (list "fargate"))
  (dict "key" "type" "operator" "NotIn" "values" (list "virtual-kubelet")) -}}
{{- $affinity := .Values.agent.affinity | default dict | deepCopy -}}
{{- $ofNodes := $affinity.nodeAffinity | default dict -}}
{{- /* A node must match any one term, so each gets the condition. */ -}}
{{- $terms := ($ofNodes.requiredDuringSchedulingIgnoredDuringExecution | default dict).nodeSelectorTerms | default (list dict) -}}
{{- range $terms }}
{{- $_ := set . "matchExpressions" (concat (.matchExpressions | default list) $isMachine) }}
{{- end }}
{{- $_ := set $ofNodes "requiredDuringSchedulingIgnoredDuringExecution" (dict "nodeSelectorTerms" $terms) }}
{{- set $affinity "nodeAffinity" $ofNodes | toYaml }}
{{- end }}

{{- /* SYS_RESOURCE is not simply on the list: where the runtime itself lacks it, as on some nested nodes, the pod could not start. */}}
{{- define "portwatch.agentCapabilities" -}}
{{- $choice := dig "sysResource" "auto" .Values.agent | toString -}}
{{- $isNeeded := eq $choice "true" -}}
{{- if and (eq $choice "auto") (not (has (toString .Values.agent.ebpf) (list "off" "false"))) }}
{{- range (lookup "v1" "Node" "" "").items }}
{{- $labels := .metadata.labels | default dict }}
{{- $isMachine := and (ne (get $labels "eks.amazonaws.com/compute-type") "fargate") (ne (get $labels "type") "virtual-kubelet") }}
{{- if and $isMachine (dig "status" "nodeInfo" "kernelVersion" "" . | regexMatch `^(4|5\.([0-9]|10))\.`) }}
{{- $isNeeded = true }}
{{- end }}
{{- end }}
{{- end }}
{{- concat (.Values.agent.capabilities | default list) ($isNeeded | ternary (list "SYS_RESOURCE") list) | default list | uniq | toJson }}
{{- end }}
