
{{/* Takes a CRD. Helm would take over one that is being deleted, report success and then lose it. */}}
{{- define "portwatch.refuseIfBeingDeleted" -}}
{{- if dig "metadata" "deletionTimestamp" "" (lookup .apiVersion .kind "" .metadata.name) }}
{{- fail (printf "the %s CRD is still being deleted. Try again after: kubectl wait --for=delete crd/%s" .spec.names.kind .metadata.name) }}
{{- end }}
{{- end }}
