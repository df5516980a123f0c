{{- /* Not a template, so that braces in a policy or a blueprint stay as they are. */}}
{{ .Files.Get "derived/configuration.yaml" }}
