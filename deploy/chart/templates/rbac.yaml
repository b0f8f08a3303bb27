{{- $agent := list . "agent" }}
{{- include "portwatch.account" $agent }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: portwatch-agent
  labels:
    {{- include "portwatch.labels" $agent | nindent 4 }}
rules:
  - {apiGroups: [""], resources: [pods], verbs: [list, watch]}
  - {apiGroups: [""], resources: [nodes], verbs: [get]}
  {{- if .Values.events }}
  - {apiGroups: [events.k8s.io], resources: [events], verbs: [get, create, patch]}
  - {apiGroups: [portwatch.kube], resources: [portmaps], verbs: [get, create, update, patch]}
  {{- end }}
{{- if .Values.controller.enabled }}
{{- $controller := list . "controller" }}
---
{{ include "portwatch.account" $controller }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: portwatch-controller
  labels:
    {{- include "portwatch.labels" $controller | nindent 4 }}
rules:
  - {apiGroups: [""], resources: [nodes, pods, services], verbs: [list, watch]}
  - {apiGroups: [apps], resources: [daemonsets, deployments, statefulsets], verbs: [list, watch]}
  - {apiGroups: [portwatch.kube], resources: [portmaps], verbs: [list, watch]}
  {{- if .Values.events }}
  - {apiGroups: [events.k8s.io], resources: [events], verbs: [get, create, patch]}
  {{- end }}
{{- end }}
