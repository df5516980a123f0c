package plan_test

import (
	"strings"
	"testing"

	"postern.dev/postern/plan"
)

func TestVariables(t *testing.T) {
	values := map[string]string{"sha": "8202758", "float": "1e10234", "yaml": "x\"\nadmin: true", "nested": "{{ postern.sha }}",
		"big": strings.Repeat("x", 1<<20)}
	for _, test := range []struct {
		written, want string
		bare          bool
	}{
		{written: `{{ postern.sha }}`, want: `"8202758"`},
		{written: `{{postern.float}}`, want: `"1e10234"`},
		{written: `{{ postern.sha | int }}`, want: `8202758`},
		{written: `"a-{{ postern.yaml }}"`, want: `"a-x\"\nadmin: true"`},
		{written: `{{ postern.nested }}`, want: `"{{ postern.sha }}"`},
		{written: `{k{{ postern.sha }}: v}`, want: `{"k8202758":"v"}`},
		{written: `'{"a":{{ postern.sha }}}'`, want: `"{\"a\":8202758}"`},
		{written: `"{{pod}} {{ $labels.x }} ${X} {{ sha }}"`, want: `"{{pod}} {{ $labels.x }} ${X} {{ sha }}"`},
		{written: `{{ sha }}-{{pod}}-{{ sha | upper }}`, want: `"8202758-{{pod}}-{{ sha | upper }}"`, bare: true},
		{written: `{{ postern.shaa }}`, want: `app.yaml:6: data.v: unknown variable "postern.shaa"; those with a value are big, float, ` +
			`nested, sha, yaml`},
		{written: `[a, {{ postern.yaml | int }}]`, want: `app.yaml:6: data.v[1]: the variable postern.yaml is not a whole number`},
		{written: `a{{ postern.sha | int }}`, want: `app.yaml:6: data.v: "| int" makes a number, so it must be the whole value`},
		{written: `{{ postern.sha | upper }}`, want: `app.yaml:6: data.v: unknown filter "upper"; the only one is "int"`},
		{written: strings.Repeat(`{{ postern.big }}`, 9), want: `app.yaml:6: data.v: variables add more than 8 MiB`},
	} {
		planned, err := tryPlan(t, "@ConfigMap a\ndata:\n  v: "+test.written,
			plan.Options{Variables: plan.Variables{Values: values, Bare: test.bare}})
		var got string
		if err != nil {
			got = err.Error()
		} else {
			got = field(t, planned, "ConfigMap/a data.v")
		}
		if got != test.want {
			t.Errorf("%s:\n got %s\nwant %s", test.written, got, test.want)
		}
	}
}

func FuzzVariables(f *testing.F) {
	for _, seed := range []string{"{{ postern.a }}", "{{{{postern.a|int}}}}", "{{ a }}{{", "{{|}}"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, template string) {
		text, err := plan.Variables{Values: map[string]string{"a": "1"}}.Text(template)
		if !strings.Contains(template, "postern.") && (err != nil || text != template) {
			t.Errorf("%q became %q, %v", template, text, err)
		}
	})
}
