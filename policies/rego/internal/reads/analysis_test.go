package reads

import (
	"testing"

	"github.com/open-policy-agent/opa/v1/ast"
)

func compile(t *testing.T, rules string) (*ast.Compiler, ast.Ref) {
	t.Helper()
	compiler, err := ast.CompileModules(map[string]string{"p.rego": "package p\n" + rules})
	if err != nil {
		t.Fatal(err)
	}
	return compiler, ast.MustParseRef("data.p.deny")
}

// That the shapes are sound is a property test of package rego. This one pins how tight they are.
func TestShapes(t *testing.T) {
	for name, c := range map[string]struct{ rules, want string }{
		"a test for truth":           {`deny contains "x" if input.a.b`, `{a{b}}`},
		"a scalar":                   {`deny contains "x" if input.a != 1`, `{a=}`},
		"a string":                   {`deny contains "x" if input.a != "b"`, `{a#1}`},
		"a list of prefixes":         {`deny contains input.a if strings.any_prefix_match(input.a, ["b", "c"])`, `{a?#2{*#2}}`},
		"a trimmed constant":         {`deny contains "x" if startswith(input.a, trim_suffix("b*", "*"))`, `{a#1{*#1}}`},
		"a prefix from the input":    {`deny contains "x" if startswith(input.a, input.b)`, `{a! b!}`},
		"two parts":                  {`deny contains "x" if input.a == input.b`, `{a~ b~}`},
		"messages that can conflict": {"m := sprintf(`%v`, [input.a])\nm := `x` if input.b\ndeny contains m", `{a?^ b}`},
		"any other built-in":         {`deny contains "x" if json.marshal(input.a)`, `{a!}`},
		"a message":                  {`deny contains sprintf("%v", [input.name]) if input.bad`, `{bad name?}`},
		"a message that is tested":   {`deny contains m if { m := sprintf("%v", [input.name]); m != "x" }`, `{name!}`},
		"through a set and a function": {`
			all contains c if some c in input.list
			bad(c) if c.flag
			deny contains c.name if { some c in all; bad(c) }`, `{list{*{flag name?}}}`},
		"counting a set":  {`deny contains "x" if count({c | some c in input.list}) > 1`, `{list{*!}}`},
		"counting a list": {`deny contains "x" if count(input.list) > 1`, `{list={*}}`},
		"ordering a set": {`
			all contains c if some c in input.list
			deny contains concat("", [c.name | some c in all])`, `{list{*!}}`},
		"constant keys":         {`deny contains "x" if { some k in ["a", "b"]; input[k].flag }`, `{a{flag} b{flag}}`},
		"object.get":            {`deny contains "x" if object.get(input, ["a", "b"], {}).c`, `{a{b{c}}}`},
		"a path from the input": {`deny contains "x" if object.get(input.a, input.path, 0)`, `{a! path!}`},
		"a pattern's constants": {`
			found contains {"in": list, "msg": msg} if msg := input[list][_].name
			deny contains msg if found[{"in": "a", "msg": msg}]`, `{a{*{name?}}}`},
		"entries that can conflict": {`
			named[c.name] := c if some c in input.list
			deny contains "x" if named[_].flag`, `{list{*~{flag name!}}}`},
		"entries that cannot":         {`deny contains "x" if { m := {i: c | some i, c in input.list}; m[_].flag }`, `{list{*{flag}}}`},
		"code that cannot run":        {`deny contains input.a if { none := []; none[_] }`, ``},
		"a whole package":             {`deny contains "x" if data.q[_]`, ``},
		"a bound output":              {"f(x) := x.a\n" + `deny contains "x" if f(input.b, 1)`, `!`},
		"an output that is looked up": {"f(x) := x.a\ns contains f(input.b)\n" + `deny contains "x" if s[1]`, `!`},
		"an output that is iterated":  {"f(x) := x.a\ns contains f(input.b)\n" + `deny contains m if s[m]`, `{b{a?}}`},
		"with reads everything":       {`flag if input.a` + "\n" + `deny contains "x" if flag with input.a as input.b`, `!`},
	} {
		t.Run(name, func(t *testing.T) {
			compiler, deny := compile(t, c.rules)
			if got := Analyze(Query{Compiler: compiler, Rules: []ast.Ref{deny}}).String(); got != c.want {
				t.Errorf("reads %s, want %s", got, c.want)
			}
		})
	}
}

func TestVolatileBuiltinsAreFoundThroughCalls(t *testing.T) {
	for call, want := range map[string]bool{
		`time.now_ns()`: true, `rand.intn("a", 9)`: true, `crypto.x509.parse_and_verify_certificates("")`: true, `upper("a")`: false,
	} {
		compiler, deny := compile(t, "f(x) := 1 if x == 0 else := "+call+"\ndeny contains f(1)")
		if got := Reachable(compiler, deny).Volatile; got != want {
			t.Errorf("%s: volatile is %v", call, got)
		}
	}
}
