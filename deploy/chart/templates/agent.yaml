{{- $this := list . "agent" }}
{{- $agent := .Values.agent }}
apiVersion: apps/v1
kind: DaemonSet
metadata:
  {{- include "portwatch.metadata" $this | nindent 2 }}
spec:
  selector:
    matchLabels:
      {{- include "portwatch.labels" $this | nindent 6 }}
  updateStrategy:
    {{- eq $agent.updateStrategy.type "OnDelete" | ternary (pick $agent.updateStrategy "type") $agent.updateStrategy | toYaml | nindent 4 }}
  template:
    metadata:
      {{- include "portwatch.podMetadata" $this | nindent 6 }}
    spec:
      {{- include "portwatch.pod" $this | nindent 6 }}
      affinity:
        {{- include "portwatch.agentAffinity" . | nindent 8 }}
      hostPID: true
      hostNetwork: {{ $agent.hostNetwork }}
      dnsPolicy: {{ $agent.dnsPolicy | default (empty .Values.otlp.endpoint | ternary "ClusterFirst" "ClusterFirstWithHostNet") }}
      terminationGracePeriodSeconds: 10
      containers:
        - name: agent
          securityContext:
            runAsUser: 0
            readOnlyRootFilesystem: true
            {{- if $agent.privileged }}
            privileged: true
            {{- else }}
            allowPrivilegeEscalation: false
            capabilities:
              drop: [ALL]
              add: {{ include "portwatch.agentCapabilities" . }}
            seccompProfile: {type: RuntimeDefault}
            # The runtimes' default profiles keep a container from reading other processes' descriptors.
            appArmorProfile: {type: Unconfined}
            seLinuxOptions: {type: spc_t}
            {{- end }}
          {{- include "portwatch.container" $this | nindent 10 }}
            - name: PORTWATCH_NODE_NAME
              valueFrom:
                fieldRef: {fieldPath: spec.nodeName}
            {{- /* YAML reads a bare on or off as a boolean. */}}
            {{- include "portwatch.variables" (dict
              "PORTWATCH_EBPF" (toString $agent.ebpf | replace "true" "on" | replace "false" "off")
              "PORTWATCH_EBPF_HOOK" $agent.ebpfHook
              "PORTWATCH_MAP_EVENTS" $agent.mapEvents
              "PORTWATCH_PEERS" (dig "peers" true $agent | ternary "" "off")
              "PORTWATCH_POD_LISTENERS" $agent.podListeners) | trim | nindent 12 }}
            {{- with $agent.env }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
