{{- /*
No Helm command may delete a namespace, since it can hold the user's data.

An uninstall spares what the stored manifest marks with resource-policy: keep. An upgrade or a rollback deletes what leaves
the manifest, unless the live object has that mark. The live mark is easily lost: Helm 4's --create-namespace, for any chart,
takes all of Helm's marks off a namespace that exists. So no namespace leaves the manifest, and none enters it after the install.
*/}}

{{- /* Not empty unless this is `helm template`, where every lookup finds nothing. */}}
{{- define "portwatch.seesCluster" }}{{ if lookup "v1" "Namespace" "" "kube-system" }}true{{ end }}{{ end }}

{{- /* It takes (list $ OBJECT). Not empty if Helm has marked the object as this release's. */}}
{{- define "portwatch.isOwn" }}
{{- $release := (first .).Release }}
{{- $marks := dig "metadata" "annotations" dict (last .) }}
{{- if and (eq (get $marks "meta.helm.sh/release-name") $release.Name) (eq (get $marks "meta.helm.sh/release-namespace") $release.Namespace) }}true{{ end }}
{{- end }}

{{- /* Not empty if portwatch's namespace is missing, and the chart is to make it. */}}
{{- define "portwatch.makesNamespace" }}
{{- $name := include "portwatch.namespace" . }}
{{- /* Helm 3 fails on a namespace that its --create-namespace has just made. */}}
{{- $isHelms := and (eq $name .Release.Namespace) (hasPrefix "v3." .Capabilities.HelmVersion.Version) (include "portwatch.seesCluster" .) }}
{{- if and .Values.namespace.create (not (lookup "v1" "Namespace" "" $name)) (not $isHelms) }}true{{ end }}
{{- end }}

{{- /* The namespaces in the manifest that an upgrade starts from, as JSON. A template cannot read that manifest, so the CRD lists them. */}}
{{- define "portwatch.earlierNamespaces" }}
{{- $definition := lookup "apiextensions.k8s.io/v1" "CustomResourceDefinition" "" "portmaps.portwatch.kube" }}
{{- with dig "metadata" "annotations" "portwatch.kube/namespaces" "" $definition }}
{{- . }}
{{- else }}
{{- /* Chart 0.1.0 keeps no list. */}}
{{- $names := list }}
{{- range (lookup "v1" "Namespace" "" "").items }}
{{- if include "portwatch.isOwn" (list $ .) }}
{{- $names = append $names .metadata.name }}
{{- end }}
{{- end }}
{{- toJson $names }}
{{- end }}
{{- end }}

{{- /* The namespaces in this manifest, as JSON. */}}
{{- define "portwatch.manifestNamespaces" }}
{{- $name := include "portwatch.namespace" . }}
{{- $makes := include "portwatch.makesNamespace" . }}
{{- $names := list }}
{{- if .Release.IsUpgrade }}
{{- range include "portwatch.earlierNamespaces" . | fromJsonArray }}
{{- /* One that the user has deleted comes back only if portwatch runs there. */}}
{{- if or (lookup "v1" "Namespace" "" .) (and $makes (eq . $name)) }}
{{- $names = append $names . }}
{{- end }}
{{- end }}
{{- else if or $makes (and .Values.namespace.create (include "portwatch.isOwn" (list . (lookup "v1" "Namespace" "" $name)))) }}
{{- $names = list $name }}
{{- end }}
{{- toJson $names }}
{{- end }}

{{- /* It takes (list $ NAME ANNOTATIONS). Only the namespace that portwatch runs in is privileged. */}}
{{- define "portwatch.namespaceObject" -}}
{{- $root := first . }}
{{- $name := index . 1 }}
{{- $labels := dict "app.kubernetes.io/name" "portwatch" }}
{{- if eq $name (include "portwatch.namespace" $root) }}
{{- range list "enforce" "audit" "warn" }}
{{- $_ := set $labels (print "pod-security.kubernetes.io/" .) "privileged" }}
{{- end }}
{{- end }}
{{- $keep := dict "helm.sh/resource-policy" "keep" "argocd.argoproj.io/sync-options" "Prune=false,Delete=false" -}}
apiVersion: v1
kind: Namespace
metadata:
  name: {{ $name }}
  {{- include "portwatch.marks" (list $root $labels (merge $keep (last .))) | nindent 2 }}
{{- end }}
