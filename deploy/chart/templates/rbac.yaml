{{- $agent := list . "agent" }}
{{- include "portwatch.account" $agent }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  {{- include "portwatch.clusterMetadata" $agent | nindent 2 }}
rules:
  - {apiGroups: [""], resources: [pods], verbs: [list, watch]}
  - {apiGroups: [""], resources: [nodes], verbs: [get]}
  - {apiGroups: [apps], resources: [daemonsets, deployments, replicasets, statefulsets], verbs: [get]}
  - {apiGroups: [batch], resources: [cronjobs, jobs], verbs: [get]}
  - {apiGroups: [portwatch.kube], resources: [portmaps], verbs: [get]}
  {{- if .Values.events }}
  - {apiGroups: [events.k8s.io], resources: [events], verbs: [create, patch]}
  - {apiGroups: [portwatch.kube], resources: [portmaps], verbs: [list, watch, create, update]}
  {{- end }}
  {{- if include "portwatch.isOpenShift" . }}
  - {apiGroups: [security.openshift.io], resources: [securitycontextconstraints], resourceNames: [privileged], verbs: [use]}
  {{- end }}
{{- if .Values.controller.enabled }}
{{- $controller := list . "controller" }}
---
{{ include "portwatch.account" $controller }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  {{- include "portwatch.clusterMetadata" $controller | nindent 2 }}
rules:
  - {apiGroups: [""], resources: [namespaces, nodes, pods, services], verbs: [list, watch]}
  - {apiGroups: [networking.k8s.io], resources: [networkpolicies], verbs: [list, watch]}
  - {apiGroups: [discovery.k8s.io], resources: [endpointslices], verbs: [list, watch]}
  - {apiGroups: [apps], resources: [daemonsets, deployments, statefulsets], verbs: [list, watch]}
  - {apiGroups: [batch], resources: [cronjobs, jobs], verbs: [list, watch]}
  - {apiGroups: [portwatch.kube], resources: [portmaps], verbs: [list, watch]}
  - {apiGroups: [""], resources: [events], verbs: [list]}
  {{- if .Values.events }}
  - {apiGroups: [events.k8s.io], resources: [events], verbs: [create, patch]}
  - {apiGroups: [portwatch.kube], resources: [findinglogs], resourceNames: [controller], verbs: [list, create, patch]}
  {{- end }}
{{- end }}
---
# For people who run `kubectl portwatch`. It is bound to nobody.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  {{- include "portwatch.clusterMetadata" (list . "viewer") | nindent 2 }}
rules:
  - {apiGroups: [""], resources: [events, namespaces, nodes, pods, services], verbs: [list]}
  - {apiGroups: [networking.k8s.io], resources: [networkpolicies], verbs: [list]}
  - {apiGroups: [networking.k8s.io], resources: [ingresses], verbs: [list]}
  - {apiGroups: [admissionregistration.k8s.io], resources: [mutatingwebhookconfigurations, validatingwebhookconfigurations], verbs: [list]}
  - {apiGroups: [discovery.k8s.io], resources: [endpointslices], verbs: [list]}
  - {apiGroups: [apps], resources: [daemonsets, deployments, statefulsets], verbs: [list]}
  - {apiGroups: [batch], resources: [cronjobs, jobs], verbs: [list]}
  - {apiGroups: [portwatch.kube], resources: [portmaps], verbs: [get, list, watch]}
  - {apiGroups: [portwatch.kube], resources: [findinglogs], verbs: [get, list]}
