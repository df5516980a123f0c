package config

import (
	"cmp"
	"flag"
	"fmt"
	"os"
	"reflect"
	"strings"
	"testing"

	"postern.dev/postern/internal/config/schema"
	"postern.dev/postern/internal/config/secret"
)

var update = flag.Bool("update", false, "rewrite the reference in docs/reference/configuration.md")

func TestTheReferenceListsEveryKey(t *testing.T) {
	const page, marker = "../../docs/reference/configuration.md", "go test ./internal/config -update -->\n"
	text, err := os.ReadFile(page)
	if err != nil {
		t.Fatal(err)
	}
	introduction, _, _ := strings.Cut(string(text), marker)
	r := reference{t: t, flags: map[string]string{}, described: map[reflect.Type]string{}}
	for _, setting := range Settings() {
		r.flags[setting.Key] = "`--" + setting.Flag + "`"
	}
	for area := range reflect.TypeFor[Config]().Fields() {
		if area.Anonymous {
			fmt.Fprintf(&r.text, "\n### %s\n\n| Key | Flag | Type | Meaning |\n|---|---|---|---|\n", area.Name)
			r.describe("", area.Type)
		}
	}
	switch want := introduction + marker + r.text.String(); {
	case *update:
		if err := os.WriteFile(page, []byte(want), 0o644); err != nil {
			t.Fatal(err)
		}
	case string(text) != want:
		t.Error("docs/reference/configuration.md is out of date; run go test ./internal/config -update")
	}
}

type reference struct {
	t         *testing.T
	text      strings.Builder
	flags     map[string]string
	described map[reflect.Type]string // the key under which a struct's own keys are listed
}

func (r *reference) describe(prefix string, structType reflect.Type) {
	for field := range schema.Fields(structType) {
		key := prefix + field.Key
		inner, path := innermost(field.Type, key)
		ours := inner.Kind() == reflect.Struct && strings.HasPrefix(inner.PkgPath(), "postern.dev/") && inner != reflect.TypeFor[secret.Ref]()
		meaning := meaningOf(field)
		earlier, repeated := r.described[inner]
		if repeated {
			meaning += " It has the keys of `" + earlier + "`."
		}
		switch {
		case meaning != "":
			fmt.Fprintf(&r.text, "| `%s` | %s | %s | %s |\n", key, r.flags[key], typeName(field.Type), strings.TrimSpace(meaning))
		case !ours:
			r.t.Errorf("%s has no help or doc tag", key)
		}
		if ours && !repeated {
			r.described[inner] = path
			r.describe(path+".", inner)
		}
	}
}

func innermost(goType reflect.Type, path string) (reflect.Type, string) {
	if step, holds := map[reflect.Kind]string{reflect.Pointer: "", reflect.Slice: "[]", reflect.Map: ".NAME"}[goType.Kind()]; holds {
		return innermost(goType.Elem(), path+step)
	}
	return goType, path
}

func meaningOf(field schema.Field) string {
	meaning := strings.TrimSuffix(field.Description(), ".")
	if meaning == "" {
		return ""
	}
	if field.Tag.Get("help") != "" {
		meaning = Setting{Help: meaning}.prose()
	}
	meaning = strings.ToUpper(meaning[:1]) + meaning[1:]
	if values := field.Enum(); values != nil {
		meaning += ". One of `" + strings.Join(values, "`, `") + "`"
	}
	if value := field.Tag.Get("default"); value != "" {
		meaning += ". Default: `" + value + "`"
	}
	return strings.NewReplacer("|", `\|`, "<", `\<`, "*", `\*`).Replace(meaning) + "."
}

func typeName(goType reflect.Type) string {
	if goType.Kind() == reflect.Pointer {
		goType = goType.Elem()
	}
	byName := map[string]string{"v1.Duration": "duration", "secret.Ref": "secret"}
	byKind := map[reflect.Kind]string{
		reflect.String: "text", reflect.Bool: "true or false", reflect.Slice: "list", reflect.Map: "map", reflect.Struct: "map",
	}
	return cmp.Or(byName[goType.String()], byKind[goType.Kind()], "number")
}
