package stacks_test

import (
	"fmt"
	"strings"
)

// definition takes the insides of the schema's spec and status, and one resource's template.
func definition(kind, spec, status, template string) string {
	return fmt.Sprintf(`---
apiVersion: kro.run/v1alpha1
kind: ResourceGraphDefinition
metadata: {name: %s}
spec:
  schema: {apiVersion: v1alpha1, kind: %s, spec: {%s}, status: {%s}}
  resources:
    - id: child
      template: %s
`, strings.ToLower(kind), kind, spec, status, template)
}

// noteDefinition keeps spec.text in a ConfigMap, and reports it as status.text.
func noteDefinition(kind string) string {
	return definition(kind, "text: string", `text: "${child.data.text}"`,
		`{apiVersion: v1, kind: ConfigMap, metadata: {name: "${schema.metadata.name}"}, data: {text: "${schema.spec.text}"}}`)
}

func instance(kind, name, spec string) string {
	return fmt.Sprintf("---\n{apiVersion: kro.run/v1alpha1, kind: %s, metadata: {name: %s}, spec: {%s}}\n", kind, name, spec)
}

// singleton takes further annotations after its key.
func singleton(kind, name, spec, annotations string) string {
	annotated := "{annotations: {postern.dev/singleton: " + name + annotations + "}, name: " + name
	return strings.Replace(instance(kind, name, spec), "{name: "+name, annotated, 1)
}
