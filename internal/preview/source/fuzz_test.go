package source

import (
	"strings"
	"testing"

	"postern.dev/postern/internal/fault"
	"postern.dev/postern/plan"
)

func FuzzKustomization(f *testing.F) {
	const settings = "{apiVersion: v1, kind: ConfigMap, metadata: {name: a}, data: {sha: '{{ postern.sha }}'}}"
	f.Add("resources: [other.yaml]\nnameSuffix: '-{{ postern.sha }}'", settings)
	f.Add("resources: [../other.yaml, .]\ncomponents: [other.yaml]", settings)
	f.Add("resources: [other.yaml]\npatches: [{target: {kind: ConfigMap}, patch: '[{op: remove, path: /data}]'}]", settings)
	f.Add("transformers: [other.yaml]", "{apiVersion: builtin, kind: PatchTransformer, metadata: {name: a}, path: gone.yaml}")
	f.Add("secretGenerator: [{name: a, envs: [other.yaml], files: [k=other.yaml]}]", "A={{ postern.sha }}")
	f.Fuzz(func(t *testing.T, kustomization, other string) {
		if strings.Contains(kustomization+other, tokenPrefix) {
			t.Skip("the input has a token of its own")
		}
		upload := Upload{Files: map[string]string{"kustomization.yaml": kustomization, "other.yaml": other}}
		objects, err := upload.Load(t.Context(), Options{Variables: plan.Variables{Values: map[string]string{"sha": "8202758"}}})
		if (err == nil) == (len(objects) == 0) || err != nil && fault.KindOf(err) == fault.Internal {
			t.Errorf("got %d objects and the error %v", len(objects), err)
		}
	})
}

func FuzzTokensHideAndShow(f *testing.F) {
	f.Add("a: {{ postern.sha }}-{{postern.pr | int}} {{ pod }} {{{ postern.a }}")
	f.Add("\xff{{ postern.sha }}")
	f.Fuzz(func(t *testing.T, text string) {
		tokens := newTokens(plan.Variables{}, anyVariable())
		if shown := tokens.show(string(tokens.hide([]byte(text)))); shown != text && !strings.Contains(text, tokenPrefix) {
			t.Errorf("%q came back as %q", text, shown)
		}
	})
}

func FuzzRenderedObjects(f *testing.F) {
	f.Add("---\n# Source: shop/templates/a.yaml\n{apiVersion: v1, kind: Secret, metadata: {name: a}, data: {a: 1}}\n---\n# Source: b\n")
	f.Add("---\n# Source: ../a\nkind: [")
	f.Fuzz(func(t *testing.T, rendered string) {
		chart := &chartCopy{root: "shop", parser: new(loader).chartParser()}
		objects, err := chart.renderedObjects(rendered, newTokens(plan.Variables{}, prefixedVariable()))
		if err != nil && fault.KindOf(err) == fault.Internal {
			t.Errorf("an error of no kind: %v", err)
		}
		for _, object := range objects {
			if object.Origin.File == "" || object.Content == nil {
				t.Errorf("got %+v", object)
			}
		}
	})
}
