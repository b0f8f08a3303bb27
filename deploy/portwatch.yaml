# Rendered from deploy/chart by deploy/render. Change the chart, not this file.
---
apiVersion: v1
kind: Namespace
metadata:
  name: portwatch
  labels:
    app.kubernetes.io/name: portwatch
    pod-security.kubernetes.io/audit: privileged
    pod-security.kubernetes.io/enforce: privileged
    pod-security.kubernetes.io/warn: privileged
  annotations:
    argocd.argoproj.io/sync-options: Prune=false,Delete=false
    helm.sh/resource-policy: keep
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: portwatch-agent
  namespace: portwatch
  labels:
    app.kubernetes.io/component: agent
    app.kubernetes.io/name: portwatch
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: portwatch-controller
  namespace: portwatch
  labels:
    app.kubernetes.io/component: controller
    app.kubernetes.io/name: portwatch
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  labels:
    app.kubernetes.io/name: portwatch
  name: findinglogs.portwatch.kube
spec:
  group: portwatch.kube
  names:
    kind: FindingLog
    listKind: FindingLogList
    plural: findinglogs
    singular: findinglog
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.heartbeat
      name: Heartbeat
      type: date
    name: v1
    schema:
      openAPIV3Schema:
        description: The ages and the history of the findings of portwatch's controller.
        properties:
          apiVersion:
            type: string
          kind:
            type: string
          metadata:
            type: object
          status:
            description: The controller's findings.
            properties:
              began:
                description: When the first controller began the history.
                format: date-time
                type: string
              cutUntil:
                description: When the latest of those closed that there was no room
                  for.
                format: date-time
                type: string
              cuts:
                description: The same for each namespace.
                items:
                  description: The time of the latest of a namespace's entries that
                    there was no room for.
                  properties:
                    namespace:
                      description: Absent for entries that may be anyone's, and for
                        the node's.
                      type: string
                    node:
                      description: They are of the node's own processes.
                      type: boolean
                    until:
                      format: date-time
                      type: string
                  required:
                  - until
                  type: object
                type: array
              findings:
                description: The open findings, and the Warnings that have closed
                  within a day.
                items:
                  description: A finding. Only a Warning that is not silenced has
                    a message.
                  properties:
                    closed:
                      description: Absent while it is open.
                      format: date-time
                      type: string
                    finding:
                      description: A finding.
                      properties:
                        address:
                          type: string
                        cause:
                          type: string
                        holder:
                          description: The other party.
                          properties:
                            container:
                              type: string
                            containerId:
                              description: For a pod that is not listed.
                              type: string
                            executable:
                              description: The whole name, where the kernel has cut
                                that of the process.
                              type: string
                            kernel:
                              description: The kernel itself holds the socket.
                              type: boolean
                            object:
                              description: A Service or a workload.
                              properties:
                                apiVersion:
                                  type: string
                                kind:
                                  type: string
                                name:
                                  type: string
                                namespace:
                                  type: string
                                uid:
                                  type: string
                              required:
                              - apiVersion
                              - kind
                              - name
                              type: object
                            podUid:
                              description: The pod. One that is missing from `pods`
                                is not listed by the API server.
                              type: string
                            process:
                              description: The process's name.
                              type: string
                            unit:
                              description: The systemd unit of a process in no pod.
                              type: string
                          type: object
                        message:
                          type: string
                        occurred:
                          description: For what recurs, the occurrence that the message
                            tells of.
                          format: date-time
                          type: string
                        others:
                          description: How many more findings it stands for.
                          minimum: 0
                          type: integer
                        owner:
                          description: Who is affected.
                          properties:
                            container:
                              type: string
                            containerId:
                              description: For a pod that is not listed.
                              type: string
                            executable:
                              description: The whole name, where the kernel has cut
                                that of the process.
                              type: string
                            kernel:
                              description: The kernel itself holds the socket.
                              type: boolean
                            object:
                              description: A Service or a workload.
                              properties:
                                apiVersion:
                                  type: string
                                kind:
                                  type: string
                                name:
                                  type: string
                                namespace:
                                  type: string
                                uid:
                                  type: string
                              required:
                              - apiVersion
                              - kind
                              - name
                              type: object
                            podUid:
                              description: The pod. One that is missing from `pods`
                                is not listed by the API server.
                              type: string
                            process:
                              description: The process's name.
                              type: string
                            unit:
                              description: The systemd unit of a process in no pod.
                              type: string
                          type: object
                        port:
                          maximum: 65535
                          minimum: 1
                          type: integer
                        protocol:
                          type: string
                        reason:
                          type: string
                        redacted:
                          description: The Event's message under redact, where that
                            differs.
                          type: string
                        regarding:
                          description: The affected pod, or the Node.
                          properties:
                            apiVersion:
                              type: string
                            kind:
                              type: string
                            name:
                              type: string
                            namespace:
                              type: string
                            uid:
                              type: string
                          required:
                          - apiVersion
                          - kind
                          - name
                          type: object
                        rivals:
                          description: 'In place of that: the parties compete for
                            a host port, so by default the Event has the whole message.'
                          type: boolean
                        since:
                          format: date-time
                          type: string
                        withoutStrangers:
                          description: 'Beside redacted: the Event''s message by default,
                            without other namespaces'' pods and processes.'
                          type: string
                      required:
                      - reason
                      - since
                      - regarding
                      - message
                      type: object
                    node:
                      description: Absent if it concerns no single node.
                      type: string
                    silenced:
                      type: boolean
                  required:
                  - finding
                  type: object
                type: array
              format:
                description: The version of this format.
                minimum: 1
                type: integer
              heartbeat:
                description: When the controller last wrote, by the API server's clock.
                  It writes at least every 10 minutes.
                format: date-time
                type: string
              pods:
                description: Each pod that a finding names by its uid.
                items:
                  description: A pod that another field names by its uid.
                  properties:
                    ignore:
                      description: The annotation portwatch.kube/ignore, of a pod
                        that has a host port, a refusal, a failing call, a loss or
                        an InvalidIgnore.
                      type: string
                    labels:
                      additionalProperties:
                        type: string
                      type: object
                    like:
                      description: The uid of an earlier pod in this list. This pod
                        has that one's annotation, and its labels but for those that
                        are given here.
                      type: string
                    name:
                      type: string
                    namespace:
                      type: string
                    static:
                      type: boolean
                    uid:
                      description: For a static pod, its config hash or the uid in
                        its manifest.
                      type: string
                    workload:
                      description: What controls a pod.
                      properties:
                        apiVersion:
                          type: string
                        kind:
                          type: string
                        name:
                          type: string
                        uid:
                          description: Known only of the pod's own controller.
                          type: string
                      required:
                      - kind
                      - name
                      type: object
                  required:
                  - uid
                  - namespace
                  - name
                  type: object
                type: array
            required:
            - format
            - heartbeat
            - began
            type: object
        type: object
    served: true
    storage: true
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  labels:
    app.kubernetes.io/name: portwatch
  name: portmaps.portwatch.kube
spec:
  group: portwatch.kube
  names:
    kind: PortMap
    listKind: PortMapList
    plural: portmaps
    singular: portmap
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.counts.listeners
      name: Listeners
      type: integer
    - jsonPath: .status.counts.claims
      name: Claims
      type: integer
    - jsonPath: .status.counts.warnings
      name: Warnings
      type: integer
    - jsonPath: .status.counts.risks
      name: Risks
      type: integer
    - jsonPath: .status.agent.ebpf
      name: eBPF
      type: string
    - jsonPath: .status.heartbeat
      name: Heartbeat
      type: date
    - jsonPath: .status.ephemeralRange
      name: Ephemeral
      priority: 1
      type: string
    - jsonPath: .status.agent.version
      name: Version
      priority: 1
      type: string
    name: v1
    schema:
      openAPIV3Schema:
        description: The ports of the Node of the same name, as its portwatch agent
          sees them.
        properties:
          apiVersion:
            type: string
          kind:
            type: string
          metadata:
            type: object
          status:
            description: What the agent saw.
            properties:
              agent:
                description: What the agent says of itself.
                properties:
                  ebpf:
                    description: fexit, kprobe, tracepoint, disabled or unavailable.
                    type: string
                  ebpfError:
                    description: Why eBPF is unavailable.
                    type: string
                  limits:
                    description: What else the agent cannot do or see.
                    items:
                      description: One thing that the agent cannot do or see.
                      properties:
                        detail:
                          type: string
                        kind:
                          type: string
                      required:
                      - kind
                      - detail
                      type: object
                    type: array
                  missesListeners:
                    description: One of the limits may hide listeners on the host
                      network.
                    type: boolean
                  omissions:
                    description: The optional features that this node lacks. They
                      fire no alert.
                    items:
                      description: One thing that the agent cannot do or see.
                      properties:
                        detail:
                          type: string
                        kind:
                          type: string
                      required:
                      - kind
                      - detail
                      type: object
                    type: array
                  stopped:
                    description: The agent wrote this map as it stopped.
                    type: boolean
                  version:
                    type: string
                required:
                - version
                - ebpf
                type: object
              calls:
                description: Who has called whom within a day. Absent if the agent
                  is told to keep that out.
                properties:
                  cuts:
                    description: Up to when each namespace has lost calls that no
                      log answers for.
                    items:
                      description: The time of the latest of a namespace's entries
                        that there was no room for.
                      properties:
                        namespace:
                          description: Absent for entries that may be anyone's, and
                            for the node's.
                          type: string
                        node:
                          description: They are of the node's own processes.
                          type: boolean
                        until:
                          format: date-time
                          type: string
                      required:
                      - until
                      type: object
                    type: array
                  logs:
                    description: Nothing is known of a running pod that is missing.
                    items:
                      description: The calls of one pod, of a workload's pods that
                        have left, or with no namespace of the node's own processes.
                      properties:
                        addresses:
                          description: 'Each is ADDRESS AGE [AGE]: from when its pod
                            had the address, and until when.'
                          items:
                            type: string
                          type: array
                        departed:
                          description: Its pods have finished, or have been deleted.
                          type: boolean
                        hostNetwork:
                          type: boolean
                        incoming:
                          description: Each is CALLER PORT[/udp] AGE, and then any
                            of open=COUNT, tried=AGE, failed=OUTCOME, since=AGE, worked=AGE,
                            drop=CAUSE, in-pod and lasting. CALLER is an address,
                            a network, node, within or others.
                          items:
                            type: string
                          type: array
                        incomingCut:
                          description: When the latest incoming call was made that
                            there was no room for.
                          format: date-time
                          type: string
                        labels:
                          additionalProperties:
                            type: string
                          description: Those of its pod, or of the last to leave.
                            Absent where podPorts has them.
                          type: object
                        namespace:
                          type: string
                        nat:
                          description: It has NAT rules of its own, so a connect that
                            succeeds may have reached only a mesh's proxy.
                          type: boolean
                        outgoing:
                          description: The same, with the address that was dialled.
                          items:
                            type: string
                          type: array
                        outgoingCut:
                          description: The same of the outgoing ones.
                          format: date-time
                          type: string
                        pod:
                          description: Absent for a workload's pods that have left.
                          type: string
                        unread:
                          description: Connections that it holds may be missing.
                          type: boolean
                        workload:
                          description: KIND/NAME. Absent for bare and static pods.
                          type: string
                      type: object
                    type: array
                  pauses:
                    description: The short times since then in which no agent ran.
                    items:
                      description: A time in which calls were not watched.
                      properties:
                        from:
                          format: date-time
                          type: string
                        until:
                          format: date-time
                          type: string
                      required:
                      - from
                      - until
                      type: object
                    type: array
                  read:
                    description: Up to when this tells of them. Each AGE below is
                      in seconds before it.
                    format: date-time
                    type: string
                  sample:
                    description: Only the connections that were open at some moments
                      are known.
                    type: boolean
                  since:
                    description: From when on calls have been watched.
                    format: date-time
                    type: string
                required:
                - since
                - read
                type: object
              claims:
                description: Host ports that the scheduler counts against pods.
                items:
                  description: A host port that the scheduler counts.
                  properties:
                    container:
                      type: string
                    hostIP:
                      description: Absent for every address.
                      type: string
                    hostNetwork:
                      description: If not, the claim is a NAT rule, unless it is unmapped.
                      type: boolean
                    podUid:
                      type: string
                    port:
                      maximum: 65535
                      minimum: 1
                      type: integer
                    protocol:
                      description: tcp, udp or sctp.
                      type: string
                    terminating:
                      type: boolean
                    unbound:
                      description: Nothing listens on the container port.
                      type: boolean
                    unmapped:
                      description: The claim is a native sidecar's, for which the
                        kubelet makes no rule.
                      type: boolean
                  required:
                  - port
                  - protocol
                  - podUid
                  - container
                  type: object
                type: array
              counts:
                description: How many entries the lists have, for the columns of `kubectl
                  get portmaps`.
                properties:
                  claims:
                    minimum: 0
                    type: integer
                  listeners:
                    minimum: 0
                    type: integer
                  risks:
                    minimum: 0
                    type: integer
                  warnings:
                    minimum: 0
                    type: integer
                type: object
              cuts:
                description: Owners with more ports than the map has room for.
                items:
                  description: An owner with more ports than the map has room for.
                  properties:
                    owner:
                      description: Whose ports they are.
                      properties:
                        container:
                          type: string
                        containerId:
                          description: For a pod that is not listed.
                          type: string
                        executable:
                          description: The whole name, where the kernel has cut that
                            of the process.
                          type: string
                        kernel:
                          description: The kernel itself holds the socket.
                          type: boolean
                        object:
                          description: A Service or a workload.
                          properties:
                            apiVersion:
                              type: string
                            kind:
                              type: string
                            name:
                              type: string
                            namespace:
                              type: string
                            uid:
                              type: string
                          required:
                          - apiVersion
                          - kind
                          - name
                          type: object
                        podUid:
                          description: The pod. One that is missing from `pods` is
                            not listed by the API server.
                          type: string
                        process:
                          description: The process's name.
                          type: string
                        unit:
                          description: The systemd unit of a process in no pod.
                          type: string
                      type: object
                    ports:
                      description: How many are left out.
                      minimum: 0
                      type: integer
                  required:
                  - ports
                  type: object
                type: array
              ephemeralRange:
                description: net.ipv4.ip_local_port_range.
                pattern: ^[0-9]+(-[0-9]+)?$
                type: string
              failingCalls:
                description: Calls that keep failing. Absent where they are not watched,
                  or the agent is told to keep calls out.
                items:
                  description: A call that keeps failing, as this node sees it.
                  properties:
                    caller:
                      description: 'How the calling pod fares: carries-on, crashes
                        or stays-unready.'
                      type: string
                    drop:
                      description: Why this node drops its packets.
                      type: string
                    from:
                      description: The caller's address.
                      type: string
                    inPod:
                      description: They are dropped in the pod's own network.
                      type: boolean
                    incoming:
                      description: That end is the callee, and this node drops the
                        call on its way.
                      type: boolean
                    intermittent:
                      description: Only its drops go on and on, and other tries work.
                      type: boolean
                    last:
                      description: When it was last seen to fail in this way.
                      format: date-time
                      type: string
                    leadsTo:
                      description: ADDRESS:PORT after this node's NAT, where that
                        is known.
                      type: string
                    nat:
                      description: The pod has NAT rules of its own.
                      type: boolean
                    network:
                      description: That is the first address of a public /24 or /48.
                      type: boolean
                    otherWay:
                      description: The caller has an open or a new connection on that
                        port. For an incoming call, another outsider gets through.
                      type: boolean
                    outcome:
                      description: refused, unanswered, unreachable, no-source-port
                        or dropped.
                      type: string
                    podUid:
                      description: The end that is on this node. Absent for a process
                        in no pod, and for a call that only passes through.
                      type: string
                    port:
                      maximum: 65535
                      minimum: 1
                      type: integer
                    protocol:
                      description: tcp or udp.
                      type: string
                    since:
                      format: date-time
                      type: string
                    to:
                      description: The address that is called. For an outgoing call,
                        the one that was dialled.
                      type: string
                    worked:
                      description: When it last worked, if it has within a day.
                      format: date-time
                      type: string
                  required:
                  - from
                  - to
                  - port
                  - protocol
                  - outcome
                  - since
                  - last
                  type: object
                type: array
              findings:
                description: The open findings that are not silenced.
                items:
                  description: A finding.
                  properties:
                    address:
                      type: string
                    cause:
                      type: string
                    holder:
                      description: The other party.
                      properties:
                        container:
                          type: string
                        containerId:
                          description: For a pod that is not listed.
                          type: string
                        executable:
                          description: The whole name, where the kernel has cut that
                            of the process.
                          type: string
                        kernel:
                          description: The kernel itself holds the socket.
                          type: boolean
                        object:
                          description: A Service or a workload.
                          properties:
                            apiVersion:
                              type: string
                            kind:
                              type: string
                            name:
                              type: string
                            namespace:
                              type: string
                            uid:
                              type: string
                          required:
                          - apiVersion
                          - kind
                          - name
                          type: object
                        podUid:
                          description: The pod. One that is missing from `pods` is
                            not listed by the API server.
                          type: string
                        process:
                          description: The process's name.
                          type: string
                        unit:
                          description: The systemd unit of a process in no pod.
                          type: string
                      type: object
                    message:
                      type: string
                    occurred:
                      description: For what recurs, the occurrence that the message
                        tells of.
                      format: date-time
                      type: string
                    others:
                      description: How many more findings it stands for.
                      minimum: 0
                      type: integer
                    owner:
                      description: Who is affected.
                      properties:
                        container:
                          type: string
                        containerId:
                          description: For a pod that is not listed.
                          type: string
                        executable:
                          description: The whole name, where the kernel has cut that
                            of the process.
                          type: string
                        kernel:
                          description: The kernel itself holds the socket.
                          type: boolean
                        object:
                          description: A Service or a workload.
                          properties:
                            apiVersion:
                              type: string
                            kind:
                              type: string
                            name:
                              type: string
                            namespace:
                              type: string
                            uid:
                              type: string
                          required:
                          - apiVersion
                          - kind
                          - name
                          type: object
                        podUid:
                          description: The pod. One that is missing from `pods` is
                            not listed by the API server.
                          type: string
                        process:
                          description: The process's name.
                          type: string
                        unit:
                          description: The systemd unit of a process in no pod.
                          type: string
                      type: object
                    port:
                      maximum: 65535
                      minimum: 1
                      type: integer
                    protocol:
                      type: string
                    reason:
                      type: string
                    redacted:
                      description: The Event's message under redact, where that differs.
                      type: string
                    regarding:
                      description: The affected pod, or the Node.
                      properties:
                        apiVersion:
                          type: string
                        kind:
                          type: string
                        name:
                          type: string
                        namespace:
                          type: string
                        uid:
                          type: string
                      required:
                      - apiVersion
                      - kind
                      - name
                      type: object
                    rivals:
                      description: 'In place of that: the parties compete for a host
                        port, so by default the Event has the whole message.'
                      type: boolean
                    since:
                      format: date-time
                      type: string
                    withoutStrangers:
                      description: 'Beside redacted: the Event''s message by default,
                        without other namespaces'' pods and processes.'
                      type: string
                  required:
                  - reason
                  - since
                  - regarding
                  - message
                  type: object
                type: array
              findingsCut:
                description: How many findings are left out.
                minimum: 0
                type: integer
              format:
                description: The version of this format.
                minimum: 1
                type: integer
              heartbeat:
                description: When the agent last wrote, by the API server's clock.
                  It writes at least every 10 minutes.
                format: date-time
                type: string
              history:
                description: The Warnings that have closed within a day.
                properties:
                  began:
                    description: When the first agent began to keep it.
                    format: date-time
                    type: string
                  cutUntil:
                    description: When the latest of those closed that there was no
                      room for.
                    format: date-time
                    type: string
                  cuts:
                    description: The same for each namespace.
                    items:
                      description: The time of the latest of a namespace's entries
                        that there was no room for.
                      properties:
                        namespace:
                          description: Absent for entries that may be anyone's, and
                            for the node's.
                          type: string
                        node:
                          description: They are of the node's own processes.
                          type: boolean
                        until:
                          format: date-time
                          type: string
                      required:
                      - until
                      type: object
                    type: array
                  findings:
                    items:
                      description: A finding, and when it closed.
                      properties:
                        closed:
                          format: date-time
                          type: string
                        finding:
                          description: A finding.
                          properties:
                            address:
                              type: string
                            cause:
                              type: string
                            holder:
                              description: The other party.
                              properties:
                                container:
                                  type: string
                                containerId:
                                  description: For a pod that is not listed.
                                  type: string
                                executable:
                                  description: The whole name, where the kernel has
                                    cut that of the process.
                                  type: string
                                kernel:
                                  description: The kernel itself holds the socket.
                                  type: boolean
                                object:
                                  description: A Service or a workload.
                                  properties:
                                    apiVersion:
                                      type: string
                                    kind:
                                      type: string
                                    name:
                                      type: string
                                    namespace:
                                      type: string
                                    uid:
                                      type: string
                                  required:
                                  - apiVersion
                                  - kind
                                  - name
                                  type: object
                                podUid:
                                  description: The pod. One that is missing from `pods`
                                    is not listed by the API server.
                                  type: string
                                process:
                                  description: The process's name.
                                  type: string
                                unit:
                                  description: The systemd unit of a process in no
                                    pod.
                                  type: string
                              type: object
                            message:
                              type: string
                            occurred:
                              description: For what recurs, the occurrence that the
                                message tells of.
                              format: date-time
                              type: string
                            others:
                              description: How many more findings it stands for.
                              minimum: 0
                              type: integer
                            owner:
                              description: Who is affected.
                              properties:
                                container:
                                  type: string
                                containerId:
                                  description: For a pod that is not listed.
                                  type: string
                                executable:
                                  description: The whole name, where the kernel has
                                    cut that of the process.
                                  type: string
                                kernel:
                                  description: The kernel itself holds the socket.
                                  type: boolean
                                object:
                                  description: A Service or a workload.
                                  properties:
                                    apiVersion:
                                      type: string
                                    kind:
                                      type: string
                                    name:
                                      type: string
                                    namespace:
                                      type: string
                                    uid:
                                      type: string
                                  required:
                                  - apiVersion
                                  - kind
                                  - name
                                  type: object
                                podUid:
                                  description: The pod. One that is missing from `pods`
                                    is not listed by the API server.
                                  type: string
                                process:
                                  description: The process's name.
                                  type: string
                                unit:
                                  description: The systemd unit of a process in no
                                    pod.
                                  type: string
                              type: object
                            port:
                              maximum: 65535
                              minimum: 1
                              type: integer
                            protocol:
                              type: string
                            reason:
                              type: string
                            redacted:
                              description: The Event's message under redact, where
                                that differs.
                              type: string
                            regarding:
                              description: The affected pod, or the Node.
                              properties:
                                apiVersion:
                                  type: string
                                kind:
                                  type: string
                                name:
                                  type: string
                                namespace:
                                  type: string
                                uid:
                                  type: string
                              required:
                              - apiVersion
                              - kind
                              - name
                              type: object
                            rivals:
                              description: 'In place of that: the parties compete
                                for a host port, so by default the Event has the whole
                                message.'
                              type: boolean
                            since:
                              format: date-time
                              type: string
                            withoutStrangers:
                              description: 'Beside redacted: the Event''s message
                                by default, without other namespaces'' pods and processes.'
                              type: string
                          required:
                          - reason
                          - since
                          - regarding
                          - message
                          type: object
                      required:
                      - closed
                      - finding
                      type: object
                    type: array
                required:
                - began
                type: object
              leftOut:
                description: What there was no room for, by namespace.
                items:
                  description: The entries of one namespace that there was no room
                    for.
                  properties:
                    counts:
                      additionalProperties:
                        minimum: 0
                        type: integer
                      description: By warnings, hostPorts, refusals, risks, pods,
                        podPorts, silenced, history and peers, which counts the entries
                        of calls.
                      type: object
                    namespace:
                      description: Absent for entries that may be anyone's, and for
                        the node's.
                      type: string
                    node:
                      description: They are of the node's own processes.
                      type: boolean
                  required:
                  - counts
                  type: object
                type: array
              listeners:
                description: TCP listeners and unconnected UDP sockets on the host
                  network.
                items:
                  description: A listener on the host network.
                  properties:
                    address:
                      type: string
                    kernelChosen:
                      description: The kernel chose the port, not the program.
                      type: boolean
                    owner:
                      description: Who holds the socket. Empty if unknown.
                      properties:
                        container:
                          type: string
                        containerId:
                          description: For a pod that is not listed.
                          type: string
                        executable:
                          description: The whole name, where the kernel has cut that
                            of the process.
                          type: string
                        kernel:
                          description: The kernel itself holds the socket.
                          type: boolean
                        object:
                          description: A Service or a workload.
                          properties:
                            apiVersion:
                              type: string
                            kind:
                              type: string
                            name:
                              type: string
                            namespace:
                              type: string
                            uid:
                              type: string
                          required:
                          - apiVersion
                          - kind
                          - name
                          type: object
                        podUid:
                          description: The pod. One that is missing from `pods` is
                            not listed by the API server.
                          type: string
                        process:
                          description: The process's name.
                          type: string
                        unit:
                          description: The systemd unit of a process in no pod.
                          type: string
                      type: object
                    port:
                      maximum: 65535
                      minimum: 1
                      type: integer
                    protocol:
                      description: tcp or udp.
                      type: string
                    reusePort:
                      description: The socket is known to have SO_REUSEPORT.
                      type: boolean
                    v6only:
                      description: 'The address is :: and does not cover IPv4.'
                      type: boolean
                  required:
                  - port
                  - protocol
                  - address
                  type: object
                type: array
              losses:
                description: Calls that pods refused as they came or went.
                items:
                  description: Calls that a pod refused as it came or went, within
                    a week.
                  properties:
                    at:
                      format: date-time
                      type: string
                    guarded:
                      description: The pod had a readiness probe, or for stop a preStop
                        hook.
                      type: boolean
                    phase:
                      description: start or stop.
                      type: string
                    podCreated:
                      format: date-time
                      type: string
                    podUid:
                      description: It stands for all pods of its revision.
                      type: string
                    port:
                      maximum: 65535
                      minimum: 1
                      type: integer
                    portName:
                      type: string
                    protocol:
                      description: tcp or udp.
                      type: string
                  required:
                  - podUid
                  - podCreated
                  - phase
                  - port
                  - protocol
                  - at
                  type: object
                type: array
              nodePortRange:
                description: The NodePort range that the agent was given.
                pattern: ^[0-9]+(-[0-9]+)?$
                type: string
              peers:
                description: Who is connected to the TCP listeners now. It is a part
                  of calls, and absent with that.
                properties:
                  hostUnread:
                    description: The same holds of the host's own processes.
                    type: boolean
                  read:
                    description: When the oldest part was read.
                    format: date-time
                    type: string
                  served:
                    items:
                      description: The established connections of one TCP port.
                      properties:
                        callers:
                          description: An address, node or within, and after a space
                            how many connections it has.
                          items:
                            type: string
                          type: array
                        others:
                          description: The connections of the callers that are left
                            out, or are kept as networks.
                          minimum: 0
                          type: integer
                        pod:
                          description: NAMESPACE/NAME. Absent for a process in no
                            pod.
                          type: string
                        port:
                          maximum: 65535
                          minimum: 1
                          type: integer
                      required:
                      - port
                      type: object
                    type: array
                  unread:
                    description: NAMESPACE/NAME of each pod whose connections have
                      not been read, or do not all fit.
                    items:
                      type: string
                    type: array
                required:
                - read
                type: object
              podPorts:
                description: What running pods listen on and declare. Nothing is known
                  of a pod that is missing.
                items:
                  description: Pods of one workload that have equal ports.
                  properties:
                    containers:
                      items:
                        description: The ports of one process in a container, or those
                          of a container that no process has.
                        properties:
                          name:
                            description: Absent for a holder in none of the pod's
                              containers.
                            type: string
                          ports:
                            description: Each is [NAME=][ADDRESS:]PORT[/PROTOCOL].
                              It is declared if it has =, and listens if it has an
                              address. The address * is both families, and closed
                              means that it was open.
                            items:
                              type: string
                            type: array
                          process:
                            type: string
                        required:
                        - ports
                        type: object
                      type: array
                    hostNetwork:
                      type: boolean
                    labels:
                      additionalProperties:
                        type: string
                      description: Up to 2 KiB of their labels. Absent if the agent
                        is told to keep calls out.
                      type: object
                    namespace:
                      type: string
                    nat:
                      description: They have NAT or other stateful rules of their
                        own, so a call may need no socket.
                      type: boolean
                    partial:
                      description: They have listeners that are left out.
                      type: boolean
                    pods:
                      description: Each pod's name, and after spaces its addresses.
                      items:
                        type: string
                      type: array
                    silentServer:
                      description: The container that is most likely the server, if
                        that listens nowhere while another does.
                      type: string
                    workload:
                      description: KIND/NAME. Absent for bare and static pods.
                      type: string
                  required:
                  - namespace
                  - pods
                  type: object
                type: array
              pods:
                description: Each pod that another field names by its uid.
                items:
                  description: A pod that another field names by its uid.
                  properties:
                    ignore:
                      description: The annotation portwatch.kube/ignore, of a pod
                        that has a host port, a refusal, a failing call, a loss or
                        an InvalidIgnore.
                      type: string
                    labels:
                      additionalProperties:
                        type: string
                      type: object
                    like:
                      description: The uid of an earlier pod in this list. This pod
                        has that one's annotation, and its labels but for those that
                        are given here.
                      type: string
                    name:
                      type: string
                    namespace:
                      type: string
                    static:
                      type: boolean
                    uid:
                      description: For a static pod, its config hash or the uid in
                        its manifest.
                      type: string
                    workload:
                      description: What controls a pod.
                      properties:
                        apiVersion:
                          type: string
                        kind:
                          type: string
                        name:
                          type: string
                        uid:
                          description: Known only of the pod's own controller.
                          type: string
                      required:
                      - kind
                      - name
                      type: object
                  required:
                  - uid
                  - namespace
                  - name
                  type: object
                type: array
              pools:
                description: UDP ports that are not among the listeners, since they
                  do not last.
                items:
                  description: UDP ports that their owner keeps opening and closing.
                  properties:
                    owner:
                      description: Whose ports they are.
                      properties:
                        container:
                          type: string
                        containerId:
                          description: For a pod that is not listed.
                          type: string
                        executable:
                          description: The whole name, where the kernel has cut that
                            of the process.
                          type: string
                        kernel:
                          description: The kernel itself holds the socket.
                          type: boolean
                        object:
                          description: A Service or a workload.
                          properties:
                            apiVersion:
                              type: string
                            kind:
                              type: string
                            name:
                              type: string
                            namespace:
                              type: string
                            uid:
                              type: string
                          required:
                          - apiVersion
                          - kind
                          - name
                          type: object
                        podUid:
                          description: The pod. One that is missing from `pods` is
                            not listed by the API server.
                          type: string
                        process:
                          description: The process's name.
                          type: string
                        unit:
                          description: The systemd unit of a process in no pod.
                          type: string
                      type: object
                    ports:
                      description: A range that has them all.
                      pattern: ^[0-9]+(-[0-9]+)?$
                      type: string
                  required:
                  - ports
                  type: object
                type: array
              refusals:
                description: Closed ports that keep turning callers away.
                items:
                  description: A closed port that keeps turning callers away.
                  properties:
                    address:
                      description: The address that is called.
                      type: string
                    callers:
                      description: 'The first few: an address, node for the node''s
                        own, or within for the pod''s own.'
                      items:
                        type: string
                      type: array
                    hostPort:
                      description: The calls are to the node, at a hostPort that should
                        lead to the pod.
                      type: boolean
                    podUid:
                      description: Absent for a port of the host that no pod declares.
                      type: string
                    port:
                      maximum: 65535
                      minimum: 1
                      type: integer
                    protocol:
                      description: tcp or udp.
                      type: string
                    since:
                      format: date-time
                      type: string
                  required:
                  - port
                  - protocol
                  - address
                  - since
                  type: object
                type: array
              reservedPorts:
                description: net.ipv4.ip_local_reserved_ports.
                items:
                  pattern: ^[0-9]+(-[0-9]+)?$
                  type: string
                type: array
              silenced:
                description: What the agent has been told to silence, and what it
                  silences now.
                properties:
                  cut:
                    description: How many findings are left out.
                    minimum: 0
                    type: integer
                  findings:
                    items:
                      description: A finding, and what silences it.
                      properties:
                        by:
                          description: A rule that silences.
                          properties:
                            entry:
                              type: string
                            object:
                              description: KIND/NAME of what is annotated, in the
                                affected pod's namespace.
                              type: string
                            source:
                              description: ignore, ignoreProcesses, annotation, or
                                template for the annotation in a pod template.
                              type: string
                          required:
                          - source
                          - entry
                          type: object
                        finding:
                          description: A finding.
                          properties:
                            address:
                              type: string
                            cause:
                              type: string
                            holder:
                              description: The other party.
                              properties:
                                container:
                                  type: string
                                containerId:
                                  description: For a pod that is not listed.
                                  type: string
                                executable:
                                  description: The whole name, where the kernel has
                                    cut that of the process.
                                  type: string
                                kernel:
                                  description: The kernel itself holds the socket.
                                  type: boolean
                                object:
                                  description: A Service or a workload.
                                  properties:
                                    apiVersion:
                                      type: string
                                    kind:
                                      type: string
                                    name:
                                      type: string
                                    namespace:
                                      type: string
                                    uid:
                                      type: string
                                  required:
                                  - apiVersion
                                  - kind
                                  - name
                                  type: object
                                podUid:
                                  description: The pod. One that is missing from `pods`
                                    is not listed by the API server.
                                  type: string
                                process:
                                  description: The process's name.
                                  type: string
                                unit:
                                  description: The systemd unit of a process in no
                                    pod.
                                  type: string
                              type: object
                            message:
                              type: string
                            occurred:
                              description: For what recurs, the occurrence that the
                                message tells of.
                              format: date-time
                              type: string
                            others:
                              description: How many more findings it stands for.
                              minimum: 0
                              type: integer
                            owner:
                              description: Who is affected.
                              properties:
                                container:
                                  type: string
                                containerId:
                                  description: For a pod that is not listed.
                                  type: string
                                executable:
                                  description: The whole name, where the kernel has
                                    cut that of the process.
                                  type: string
                                kernel:
                                  description: The kernel itself holds the socket.
                                  type: boolean
                                object:
                                  description: A Service or a workload.
                                  properties:
                                    apiVersion:
                                      type: string
                                    kind:
                                      type: string
                                    name:
                                      type: string
                                    namespace:
                                      type: string
                                    uid:
                                      type: string
                                  required:
                                  - apiVersion
                                  - kind
                                  - name
                                  type: object
                                podUid:
                                  description: The pod. One that is missing from `pods`
                                    is not listed by the API server.
                                  type: string
                                process:
                                  description: The process's name.
                                  type: string
                                unit:
                                  description: The systemd unit of a process in no
                                    pod.
                                  type: string
                              type: object
                            port:
                              maximum: 65535
                              minimum: 1
                              type: integer
                            protocol:
                              type: string
                            reason:
                              type: string
                            redacted:
                              description: The Event's message under redact, where
                                that differs.
                              type: string
                            regarding:
                              description: The affected pod, or the Node.
                              properties:
                                apiVersion:
                                  type: string
                                kind:
                                  type: string
                                name:
                                  type: string
                                namespace:
                                  type: string
                                uid:
                                  type: string
                              required:
                              - apiVersion
                              - kind
                              - name
                              type: object
                            rivals:
                              description: 'In place of that: the parties compete
                                for a host port, so by default the Event has the whole
                                message.'
                              type: boolean
                            since:
                              format: date-time
                              type: string
                            withoutStrangers:
                              description: 'Beside redacted: the Event''s message
                                by default, without other namespaces'' pods and processes.'
                              type: string
                          required:
                          - reason
                          - since
                          - regarding
                          - message
                          type: object
                      required:
                      - by
                      - finding
                      type: object
                    type: array
                  ignore:
                    description: The entries of --ignore.
                    items:
                      type: string
                    type: array
                  ignoreProcesses:
                    description: The entries of --ignore-process.
                    items:
                      type: string
                    type: array
                type: object
            required:
            - format
            - heartbeat
            - agent
            - ephemeralRange
            - nodePortRange
            type: object
        type: object
    served: true
    storage: true
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: portwatch-agent
  labels:
    app.kubernetes.io/component: agent
    app.kubernetes.io/name: portwatch
rules:
  - {apiGroups: [""], resources: [pods], verbs: [list, watch]}
  - {apiGroups: [""], resources: [nodes], verbs: [get]}
  - {apiGroups: [apps], resources: [daemonsets, deployments, replicasets, statefulsets], verbs: [get]}
  - {apiGroups: [batch], resources: [cronjobs, jobs], verbs: [get]}
  - {apiGroups: [portwatch.kube], resources: [portmaps], verbs: [get]}
  - {apiGroups: [events.k8s.io], resources: [events], verbs: [create, patch]}
  - {apiGroups: [portwatch.kube], resources: [portmaps], verbs: [list, watch, create, update]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: portwatch-controller
  labels:
    app.kubernetes.io/component: controller
    app.kubernetes.io/name: portwatch
rules:
  - {apiGroups: [""], resources: [namespaces, nodes, pods, services], verbs: [list, watch]}
  - {apiGroups: [networking.k8s.io], resources: [networkpolicies], verbs: [list, watch]}
  - {apiGroups: [discovery.k8s.io], resources: [endpointslices], verbs: [list, watch]}
  - {apiGroups: [apps], resources: [daemonsets, deployments, statefulsets], verbs: [list, watch]}
  - {apiGroups: [batch], resources: [cronjobs, jobs], verbs: [list, watch]}
  - {apiGroups: [portwatch.kube], resources: [portmaps], verbs: [list, watch]}
  - {apiGroups: [""], resources: [events], verbs: [list]}
  - {apiGroups: [events.k8s.io], resources: [events], verbs: [create, patch]}
  - {apiGroups: [portwatch.kube], resources: [findinglogs], resourceNames: [controller], verbs: [list, create, patch]}
---
# For people who run `kubectl portwatch`. It is bound to nobody.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: portwatch-viewer
  labels:
    app.kubernetes.io/component: viewer
    app.kubernetes.io/name: portwatch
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
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: portwatch-agent
  labels:
    app.kubernetes.io/component: agent
    app.kubernetes.io/name: portwatch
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
    app.kubernetes.io/component: controller
    app.kubernetes.io/name: portwatch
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
  namespace: portwatch
  name: portwatch-agent
  labels:
    app.kubernetes.io/component: agent
    app.kubernetes.io/name: portwatch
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
      affinity:
        nodeAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            nodeSelectorTerms:
            - matchExpressions:
              - key: eks.amazonaws.com/compute-type
                operator: NotIn
                values:
                - fargate
              - key: type
                operator: NotIn
                values:
                - virtual-kubelet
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
          image: localhost/portwatch:0.2.0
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
            - name: PORTWATCH_EBPF_HOOK
              value: "auto"
---
apiVersion: apps/v1
kind: Deployment
metadata:
  namespace: portwatch
  name: portwatch-controller
  labels:
    app.kubernetes.io/component: controller
    app.kubernetes.io/name: portwatch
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
          image: localhost/portwatch:0.2.0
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
    app.kubernetes.io/component: agent
    app.kubernetes.io/name: portwatch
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
    app.kubernetes.io/component: agent
    app.kubernetes.io/name: portwatch
spec:
  policyName: portwatch-agent
  validationActions: [Deny]
