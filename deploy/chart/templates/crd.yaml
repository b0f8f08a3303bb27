{{- /* Helm never upgrades what is in crds/, so the definition is a template. */}}
{{- .Files.Get "crd/portmap.yaml" }}
