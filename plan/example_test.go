package plan_test

import (
	"fmt"
	"log"

	"postern.dev/postern/plan"
)

func ExampleNew() {
	objects := []plan.Object{
		{Content: map[string]any{
			"apiVersion": "apps/v1", "kind": "Deployment",
			"metadata": map[string]any{"name": "web", "annotations": map[string]any{plan.DependsOnAnnotation: "Job/migrate-{{ postern.pr }}"}},
		}},
		{Content: map[string]any{
			"apiVersion": "batch/v1", "kind": "Job",
			"metadata": map[string]any{"name": "migrate-{{ postern.pr }}", "namespace": "production"},
		}},
	}
	planned, err := plan.New(objects, plan.Options{
		Namespace: "pr-12",
		Variables: plan.Variables{Values: map[string]string{"pr": "12"}},
	})
	if err != nil {
		log.Fatal(err)
	}
	for _, declaration := range planned.All() {
		fmt.Println(declaration.ID, declaration.DependsOn)
	}
	fmt.Println(planned.Changes[0])
	// Output:
	// Namespace/pr-12 []
	// Job/migrate-12 []
	// Deployment/web [Job/migrate-12]
	// Job/migrate-12: metadata.namespace: "production" becomes "pr-12"
}
