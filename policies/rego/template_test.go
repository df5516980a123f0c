package rego

import (
	"testing"

	"github.com/open-policy-agent/opa/v1/ast"

	"postern.dev/postern/internal/fault/must"
)

func TestATemplateCompilesAsItWouldWithEveryBuiltin(t *testing.T) {
	t.Parallel()
	embedded := []Embedded{
		{Text: `package p
			violation contains {"msg": $"{name} is {-input.n % 2}"} if {
				some name in {"a"} | {"b"} & {"c"}
				every key, item in input.list { key, item in [1]; item >= 2 * 3 }
				print(data.lib.text.loud(name)) with upper as lower
				object["get"](input, "a", 0) != rego.metadata.rule()
			}`},
		{Text: "package lib.text\nloud(text) := trim_space(upper(text))"},
	}
	compile := func(allowed *ast.Capabilities) map[string]*ast.Module {
		compiler := ast.NewCompiler().WithCapabilities(allowed).WithEnablePrintStatements(true)
		must.Succeed(t, compileModules(compiler, must.Get(parseEmbedded("f", embedded, ast.ParserOptions{}))(t)))
		return compiler.Modules
	}

	few := templateCapabilities(embedded)
	if few.ContainsBuiltin(ast.Sprintf.Name) {
		t.Error("a built-in that is never named was kept")
	}
	got := compile(few)
	for name, want := range compile(capabilities()) {
		if !got[name].Equal(want) {
			t.Errorf("got\n%s\nwant\n%s", got[name], want)
		}
	}
}
