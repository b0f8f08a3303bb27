# Rendered from deploy/chart by deploy/render. Change the chart, not this file.
---
apiVersion: v1
kind: Namespace
metadata:
  name: portwatch
  labels:
    app.kubernetes.io/name: portwatch
    pod-security.kubernetes.io/enforce: privileged
    pod-security.kubernetes.io/audit: privileged
    pod-security.kubernetes.io/warn: privileged
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: portwatch-agent
  namespace: portwatch
  labels:
    app.kubernetes.io/name: portwatch
    app.kubernetes.io/component: agent
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: portwatch-agent
  labels:
    app.kubernetes.io/name: portwatch
    app.kubernetes.io/component: agent
rules:
  - {apiGroups: [""], resources: [pods], verbs: [list, watch]}
  - {apiGroups: [""], resources: [nodes], verbs: [get]}
  - {apiGroups: [events.k8s.io], resources: [events], verbs: [get, create, patch]}
  - {apiGroups: [portwatch.kube], resources: [portmaps], verbs: [get, create, update, patch]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: portwatch-agent
  labels:
    app.kubernetes.io/name: portwatch
    app.kubernetes.io/component: agent
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: portwatch-agent
subjects:
  - kind: ServiceAccount
    name: portwatch-agent
    namespace: portwatch
---
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: portwatch-agent
  namespace: portwatch
  labels:
    app.kubernetes.io/name: portwatch
    app.kubernetes.io/component: agent
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: portwatch
      app.kubernetes.io/component: agent
  updateStrategy:
    rollingUpdate:
      maxUnavailable: 10%
    type: RollingUpdate
  template:
    metadata:
      labels:
        app.kubernetes.io/component: agent
        app.kubernetes.io/name: portwatch
    spec:
      serviceAccountName: portwatch-agent
      enableServiceLinks: false
      nodeSelector:
        kubernetes.io/os: linux
      tolerations:
      - operator: Exists
      hostPID: true
      hostNetwork: true
      dnsPolicy: ClusterFirst
      terminationGracePeriodSeconds: 10
      containers:
        - name: agent
          securityContext:
            runAsUser: 0
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            capabilities:
              drop: [ALL]
              add: ["SYS_ADMIN","SYS_PTRACE","DAC_READ_SEARCH"]
            seccompProfile: {type: RuntimeDefault}
            # The runtimes' default profiles keep a container from reading other processes' descriptors.
            appArmorProfile: {type: Unconfined}
            seLinuxOptions: {type: spc_t}
          image: localhost/portwatch:0.1.0
          imagePullPolicy: IfNotPresent
          args: [agent]
          resources:
            limits:
              memory: 128Mi
            requests:
              cpu: 10m
              memory: 32Mi
          startupProbe:
            exec:
              command: [/usr/local/bin/portwatch, ready]
            periodSeconds: 2
            timeoutSeconds: 5
            failureThreshold: 150
          terminationMessagePolicy: FallbackToLogsOnError
          env:
            - name: PORTWATCH_EVENTS
              value: "on"
            - name: PORTWATCH_LOG_FORMAT
              value: "text"
            - name: PORTWATCH_LOG_LEVEL
              value: "info"
            - name: PORTWATCH_NODE_PORT_RANGE
              value: "30000-32767"
            - name: PORTWATCH_READY_FILE
              value: "/dev/shm/portwatch-ready"
            - name: PORTWATCH_NODE_NAME
              valueFrom:
                fieldRef: {fieldPath: spec.nodeName}
            - name: PORTWATCH_EBPF
              value: "auto"
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: portwatch-agent
  labels:
    app.kubernetes.io/name: portwatch
    app.kubernetes.io/component: agent
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - {apiGroups: [portwatch.kube], apiVersions: ["*"], resources: [portmaps, portmaps/status], operations: [CREATE, UPDATE]}
      - {apiGroups: [events.k8s.io], apiVersions: [v1], resources: [events], operations: [CREATE, UPDATE]}
  matchConditions:
    - name: from-an-agent
      expression: request.userInfo.username == 'system:serviceaccount:portwatch:portwatch-agent'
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
  name: portwatch-agent
  labels:
    app.kubernetes.io/name: portwatch
    app.kubernetes.io/component: agent
spec:
  policyName: portwatch-agent
  validationActions: [Deny]
