{{- if .Values.controller.enabled }}
{{- $this := list . "controller" }}
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "portwatch.metadata" $this | nindent 2 }}
spec:
  replicas: 1
  selector:
    matchLabels:
      {{- include "portwatch.labels" $this | nindent 6 }}
  template:
    metadata:
      {{- include "portwatch.podMetadata" $this | nindent 6 }}
    spec:
      {{- include "portwatch.pod" $this | nindent 6 }}
      {{- with .Values.controller.affinity }}
      affinity:
        {{- toYaml . | nindent 8 }}
      {{- end }}
      terminationGracePeriodSeconds: 10
      containers:
        - name: controller
          securityContext:
            runAsNonRoot: true
            {{- /* OpenShift gives each namespace its own ids, and refuses others. */}}
            {{- if not (include "portwatch.isOpenShift" .) }}
            runAsUser: 65532
            runAsGroup: 65532
            {{- end }}
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            capabilities:
              drop: [ALL]
            seccompProfile: {type: RuntimeDefault}
          {{- include "portwatch.container" $this | nindent 10 }}
            {{- with .Values.controller.env }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
{{- end }}
