{{- /* Not in crds/, which Helm never upgrades. */}}
{{ .Files.Get "derived/crds.yaml" }}
