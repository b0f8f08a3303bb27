# Derived by crates/cluster/src/portmap/crd.rs. Change the stored types, not this file.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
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
                description: When the latest of those closed that there was no room for.
                format: date-time
                type: string
              cuts:
                description: The same for each namespace.
                items:
                  description: The time of the latest of a namespace's entries that there was no room for.
                  properties:
                    namespace:
                      description: Absent for entries that may be anyone's, and for the node's.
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
                description: The open findings, and the Warnings that have closed within a day.
                items:
                  description: A finding. Only a Warning that is not silenced has a message.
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
                              description: The whole name, where the kernel has cut that of the process.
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
                              description: The pod. One that is missing from `pods` is not listed by the API server.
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
                          description: For what recurs, the occurrence that the message tells of.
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
                              description: The whole name, where the kernel has cut that of the process.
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
                              description: The pod. One that is missing from `pods` is not listed by the API server.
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
                          description: "In place of that: the parties compete for a host port, so by default the Event has the whole message."
                          type: boolean
                        since:
                          format: date-time
                          type: string
                        withoutStrangers:
                          description: "Beside redacted: the Event's message by default, without other namespaces' pods and processes."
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
                description: >-
                  When the controller last wrote, by the API server's clock. It writes at least
                  every 10 minutes.
                format: date-time
                type: string
              pods:
                description: Each pod that a finding names by its uid.
                items:
                  description: A pod that another field names by its uid.
                  properties:
                    ignore:
                      description: >-
                        The annotation portwatch.kube/ignore, of a pod that has a host port, a refusal,
                        a failing call, a loss or an InvalidIgnore.
                      type: string
                    labels:
                      additionalProperties:
                        type: string
                      type: object
                    like:
                      description: >-
                        The uid of an earlier pod in this list. This pod has that one's annotation, and
                        its labels but for those that are given here.
                      type: string
                    name:
                      type: string
                    namespace:
                      type: string
                    static:
                      type: boolean
                    uid:
                      description: For a static pod, its config hash or the uid in its manifest.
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
