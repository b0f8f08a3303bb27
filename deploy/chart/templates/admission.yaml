{{- if and .Values.events .Values.admissionPolicy }}
{{- $this := list . "agent" }}
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  {{- include "portwatch.clusterMetadata" $this | nindent 2 }}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - {apiGroups: [portwatch.kube], apiVersions: ["*"], resources: [portmaps], operations: [CREATE, UPDATE]}
      - {apiGroups: [events.k8s.io], apiVersions: [v1], resources: [events], operations: [CREATE, UPDATE]}
  matchConditions:
    - name: from-an-agent
      expression: request.userInfo.username == 'system:serviceaccount:{{ include "portwatch.namespace" . }}:portwatch-agent'
  variables:
    - name: node
      expression: request.userInfo.?extra[?'authentication.kubernetes.io/node-name'][?0].orValue('')
    # An Event's reportingInstance holds 128 bytes at most.
    - name: instance
      expression: "size(variables.node) > 128 ? variables.node.substring(0, 128) : variables.node"
    - name: isEvent
      expression: request.resource.resource == 'events'
  validations:
    - expression: variables.node != ''
      message: a portwatch agent must use the token of a pod on a node
      reason: Forbidden
    - expression: variables.isEvent || object.metadata.name == variables.node
      messageExpression: "'the portwatch agent on ' + variables.node + ' may write only the PortMap of that node'"
      reason: Forbidden
    - expression: >-
        !variables.isEvent || [object, oldObject].all(event, event == null ||
          event.?reportingController.orValue('') == 'portwatch.kube/agent' &&
          event.?reportingInstance.orValue('') == variables.instance &&
          (event.?regarding.?kind.orValue('') == 'Pod' ||
            event.?regarding.?kind.orValue('') == 'Node' && event.regarding.?name.orValue('') == variables.node))
      messageExpression: >-
        'the portwatch agent on ' + variables.node + ' may write only Events in its own name, on pods or on that node'
      reason: Forbidden
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  {{- include "portwatch.clusterMetadata" $this | nindent 2 }}
spec:
  policyName: portwatch-agent
  validationActions: [Deny]
{{- end }}
