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
  annotations:
    argocd.argoproj.io/sync-options: Prune=false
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
apiVersion: v1
kind: ServiceAccount
metadata:
  name: portwatch-controller
  namespace: portwatch
  labels:
    app.kubernetes.io/name: portwatch
    app.kubernetes.io/component: controller
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: portmaps.portwatch.kube
spec:
  group: portwatch.kube
  scope: Cluster
  names: {kind: PortMap, listKind: PortMapList, plural: portmaps, singular: portmap}
  versions:
    - name: v1
      served: true
      storage: true
      additionalPrinterColumns:
        - {name: Listeners, type: integer, jsonPath: .status.counts.listeners}
        - {name: Claims, type: integer, jsonPath: .status.counts.claims}
        - {name: Warnings, type: integer, jsonPath: .status.counts.warnings}
        - {name: Risks, type: integer, jsonPath: .status.counts.risks}
        - {name: eBPF, type: string, jsonPath: .status.agent.ebpf}
        - {name: Heartbeat, type: date, jsonPath: .status.heartbeat}
        - {name: Ephemeral, type: string, jsonPath: .status.ephemeralRange, priority: 1}
        - {name: Version, type: string, jsonPath: .status.agent.version, priority: 1}
      schema:
        openAPIV3Schema:
          description: The host ports of the Node of the same name, as its portwatch agent sees them.
          type: object
          properties:
            apiVersion: {type: string}
            kind: {type: string}
            metadata: {type: object}
            status:
              description: What the agent saw.
              type: object
              required: [format, heartbeat, agent, ephemeralRange, nodePortRange]
              properties:
                format: {type: integer, minimum: 1, description: The version of this format.}
                heartbeat: {type: string, format: date-time, description: When the agent last wrote. It writes at least every 10 minutes.}
                agent:
                  description: The state of the agent.
                  type: object
                  required: [version, ebpf]
                  properties:
                    version: {type: string}
                    ebpf: {type: string, description: 'fexit, tracepoint, disabled or unavailable.'}
                    ebpfError: {type: string, description: Why eBPF is unavailable.}
                    limits:
                      description: What else the agent cannot do or see.
                      type: array
                      items:
                        type: object
                        required: [kind, detail]
                        properties:
                          kind: {type: string}
                          detail: {type: string}
                ephemeralRange: {type: string, pattern: '^[0-9]+(-[0-9]+)?$', description: net.ipv4.ip_local_port_range.}
                reservedPorts:
                  description: net.ipv4.ip_local_reserved_ports.
                  type: array
                  items: {type: string, pattern: '^[0-9]+(-[0-9]+)?$'}
                nodePortRange: {type: string, pattern: '^[0-9]+(-[0-9]+)?$', description: The NodePort range that the agent was given.}
                counts:
                  description: How many entries the lists have.
                  type: object
                  properties:
                    listeners: {type: integer}
                    claims: {type: integer}
                    warnings: {type: integer}
                    risks: {type: integer}
                pods:
                  description: Each pod that another field names by its uid.
                  type: array
                  items:
                    type: object
                    required: [uid, namespace, name]
                    properties:
                      uid: {type: string, description: 'For a static pod, its config hash or the uid in its manifest.'}
                      static: {type: boolean}
                      namespace: {type: string}
                      name: {type: string}
                      workload:
                        description: What controls the pod.
                        type: object
                        required: [kind, name]
                        properties:
                          kind: {type: string}
                          name: {type: string}
                          apiVersion: {type: string}
                          uid: {type: string, description: Known only of the pod's own controller.}
                      labels: {type: object, additionalProperties: {type: string}}
                      ignore: {type: string, description: The annotation portwatch.kube/ignore.}
                listeners:
                  description: TCP listeners and unconnected UDP sockets on the host network.
                  type: array
                  items:
                    type: object
                    required: [port, protocol, address]
                    properties:
                      port: {type: integer, minimum: 1, maximum: 65535}
                      protocol: {type: string, description: tcp or udp.}
                      address: {type: string}
                      v6only: {type: boolean, description: 'The address is :: and does not cover IPv4.'}
                      kernelChosen: {type: boolean, description: 'The kernel chose the port, not the program.'}
                      reusePort: {type: boolean, description: The socket is known to have SO_REUSEPORT.}
                      owner:
                        description: Who holds the socket. Empty if unknown.
                        type: object
                        properties:
                          podUid: {type: string, description: The pod. One that is missing from `pods` is not listed by the API server.}
                          container: {type: string}
                          containerId: {type: string, description: For a pod that is not listed.}
                          process: {type: string, description: The process's name.}
                          executable: {type: string, description: 'The whole name, where the kernel has cut that of the process.'}
                          unit: {type: string, description: The systemd unit of a process in no pod.}
                          kernel: {type: boolean, description: The kernel itself holds the socket.}
                          object:
                            description: A Service or a workload.
                            type: object
                            required: [apiVersion, kind, name]
                            properties:
                              apiVersion: {type: string}
                              kind: {type: string}
                              namespace: {type: string}
                              name: {type: string}
                              uid: {type: string}
                pools:
                  description: UDP ports that an owner keeps opening and closing. They are not among the listeners.
                  type: array
                  items:
                    type: object
                    required: [ports]
                    properties:
                      ports: {type: string, pattern: '^[0-9]+(-[0-9]+)?$', description: A range that has them all.}
                      owner:
                        description: Whose ports they are.
                        type: object
                        properties:
                          podUid: {type: string, description: The pod. One that is missing from `pods` is not listed by the API server.}
                          container: {type: string}
                          containerId: {type: string, description: For a pod that is not listed.}
                          process: {type: string, description: The process's name.}
                          executable: {type: string, description: 'The whole name, where the kernel has cut that of the process.'}
                          unit: {type: string, description: The systemd unit of a process in no pod.}
                          kernel: {type: boolean, description: The kernel itself holds the socket.}
                          object:
                            description: A Service or a workload.
                            type: object
                            required: [apiVersion, kind, name]
                            properties:
                              apiVersion: {type: string}
                              kind: {type: string}
                              namespace: {type: string}
                              name: {type: string}
                              uid: {type: string}
                claims:
                  description: Host ports that the scheduler counts against pods.
                  type: array
                  items:
                    type: object
                    required: [port, protocol, podUid, container]
                    properties:
                      port: {type: integer, minimum: 1, maximum: 65535}
                      protocol: {type: string, description: 'tcp, udp or sctp.'}
                      hostIP: {type: string, description: Absent for every address.}
                      podUid: {type: string}
                      container: {type: string}
                      hostNetwork: {type: boolean, description: 'If not, the claim is a NAT rule, unless it is unmapped.'}
                      unmapped: {type: boolean, description: 'The claim is a native sidecar''s, for which the kubelet makes no rule.'}
                      unbound: {type: boolean, description: Nothing listens on the container port.}
                      terminating: {type: boolean}
                findings:
                  description: The open findings that are not silenced.
                  type: array
                  items:
                    type: object
                    required: [reason, since, regarding, message]
                    properties:
                      reason: {type: string}
                      since: {type: string, format: date-time}
                      occurred: {type: string, format: date-time, description: 'For what recurs, the occurrence that the message tells of.'}
                      regarding:
                        description: The affected pod, or the Node.
                        type: object
                        required: [apiVersion, kind, name]
                        properties:
                          apiVersion: {type: string}
                          kind: {type: string}
                          namespace: {type: string}
                          name: {type: string}
                          uid: {type: string}
                      owner:
                        description: Who is affected.
                        type: object
                        properties:
                          podUid: {type: string, description: The pod. One that is missing from `pods` is not listed by the API server.}
                          container: {type: string}
                          containerId: {type: string, description: For a pod that is not listed.}
                          process: {type: string, description: The process's name.}
                          executable: {type: string, description: 'The whole name, where the kernel has cut that of the process.'}
                          unit: {type: string, description: The systemd unit of a process in no pod.}
                          kernel: {type: boolean, description: The kernel itself holds the socket.}
                          object:
                            description: A Service or a workload.
                            type: object
                            required: [apiVersion, kind, name]
                            properties:
                              apiVersion: {type: string}
                              kind: {type: string}
                              namespace: {type: string}
                              name: {type: string}
                              uid: {type: string}
                      holder:
                        description: The other party.
                        type: object
                        properties:
                          podUid: {type: string, description: The pod. One that is missing from `pods` is not listed by the API server.}
                          container: {type: string}
                          containerId: {type: string, description: For a pod that is not listed.}
                          process: {type: string, description: The process's name.}
                          executable: {type: string, description: 'The whole name, where the kernel has cut that of the process.'}
                          unit: {type: string, description: The systemd unit of a process in no pod.}
                          kernel: {type: boolean, description: The kernel itself holds the socket.}
                          object:
                            description: A Service or a workload.
                            type: object
                            required: [apiVersion, kind, name]
                            properties:
                              apiVersion: {type: string}
                              kind: {type: string}
                              namespace: {type: string}
                              name: {type: string}
                              uid: {type: string}
                      protocol: {type: string}
                      address: {type: string}
                      port: {type: integer, minimum: 1, maximum: 65535}
                      cause: {type: string}
                      message: {type: string}
                      redacted: {type: string, description: 'The message without other namespaces, where that differs.'}
                cuts:
                  description: Owners with more ports than the map has room for.
                  type: array
                  items:
                    type: object
                    required: [ports]
                    properties:
                      ports: {type: integer, minimum: 0, description: How many are left out.}
                      owner:
                        description: Whose ports they are.
                        type: object
                        properties:
                          podUid: {type: string, description: The pod. One that is missing from `pods` is not listed by the API server.}
                          container: {type: string}
                          containerId: {type: string, description: For a pod that is not listed.}
                          process: {type: string, description: The process's name.}
                          executable: {type: string, description: 'The whole name, where the kernel has cut that of the process.'}
                          unit: {type: string, description: The systemd unit of a process in no pod.}
                          kernel: {type: boolean, description: The kernel itself holds the socket.}
                          object:
                            description: A Service or a workload.
                            type: object
                            required: [apiVersion, kind, name]
                            properties:
                              apiVersion: {type: string}
                              kind: {type: string}
                              namespace: {type: string}
                              name: {type: string}
                              uid: {type: string}
                findingsCut: {type: integer, minimum: 0, description: How many findings are left out.}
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
  - {apiGroups: [events.k8s.io], resources: [events], verbs: [create, patch]}
  - {apiGroups: [portwatch.kube], resources: [portmaps], verbs: [get, create, update]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: portwatch-controller
  labels:
    app.kubernetes.io/name: portwatch
    app.kubernetes.io/component: controller
rules:
  - {apiGroups: [""], resources: [nodes, pods, services], verbs: [list, watch]}
  - {apiGroups: [apps], resources: [daemonsets, deployments, statefulsets], verbs: [list, watch]}
  - {apiGroups: [batch], resources: [jobs], verbs: [list, watch]}
  - {apiGroups: [portwatch.kube], resources: [portmaps], verbs: [list, watch]}
  - {apiGroups: [events.k8s.io], resources: [events], verbs: [create, patch]}
---
# For people who run `kubectl portwatch`. It is bound to nobody.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: portwatch-viewer
  labels:
    app.kubernetes.io/name: portwatch
    app.kubernetes.io/component: viewer
rules:
  - {apiGroups: [""], resources: [nodes, pods, services], verbs: [list]}
  - {apiGroups: [apps], resources: [daemonsets, deployments, statefulsets], verbs: [list]}
  - {apiGroups: [batch], resources: [jobs], verbs: [list]}
  - {apiGroups: [portwatch.kube], resources: [portmaps], verbs: [get, list, watch]}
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
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: portwatch-controller
  labels:
    app.kubernetes.io/name: portwatch
    app.kubernetes.io/component: controller
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: portwatch-controller
subjects:
  - kind: ServiceAccount
    name: portwatch-controller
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
              memory: 96Mi
            requests:
              cpu: 10m
              memory: 24Mi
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
apiVersion: apps/v1
kind: Deployment
metadata:
  name: portwatch-controller
  namespace: portwatch
  labels:
    app.kubernetes.io/name: portwatch
    app.kubernetes.io/component: controller
spec:
  replicas: 1
  selector:
    matchLabels:
      app.kubernetes.io/name: portwatch
      app.kubernetes.io/component: controller
  template:
    metadata:
      labels:
        app.kubernetes.io/component: controller
        app.kubernetes.io/name: portwatch
    spec:
      serviceAccountName: portwatch-controller
      enableServiceLinks: false
      nodeSelector:
        kubernetes.io/os: linux
      terminationGracePeriodSeconds: 10
      containers:
        - name: controller
          securityContext:
            runAsNonRoot: true
            runAsUser: 65532
            runAsGroup: 65532
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            capabilities:
              drop: [ALL]
            seccompProfile: {type: RuntimeDefault}
          image: localhost/portwatch:0.1.0
          imagePullPolicy: IfNotPresent
          args: [controller]
          resources:
            limits:
              memory: 512Mi
            requests:
              cpu: 10m
              memory: 64Mi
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
      - {apiGroups: [portwatch.kube], apiVersions: ["*"], resources: [portmaps], operations: [CREATE, UPDATE]}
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
