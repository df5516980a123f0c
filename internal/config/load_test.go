package config_test

import (
	"bytes"
	"encoding/json"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/santhosh-tekuri/jsonschema/v6"
	"github.com/spf13/pflag"

	"postern.dev/postern/internal/config"
	"postern.dev/postern/internal/config/secret"
	"postern.dev/postern/internal/fault"
)

// loadFrom loads conf/postern.yaml, in a working folder of its own.
func loadFrom(t *testing.T, file string, variables map[string]string, arguments ...string) (*config.Config, error) {
	t.Helper()
	t.Chdir(t.TempDir())
	path := filepath.Join("conf", "postern.yaml")
	flags := pflag.NewFlagSet("test", pflag.ContinueOnError)
	config.AddFlags(flags, "core", "cluster", "client", "server", "policy")
	for _, err := range []error{os.Mkdir("conf", 0o700), os.WriteFile(path, []byte(file), 0o600), flags.Parse(arguments)} {
		if err != nil {
			t.Fatal(err)
		}
	}
	return config.Load(config.Sources{File: path, Getenv: func(name string) string { return variables[name] }, Flags: flags})
}

func TestAFlagBeatsAVariableWhichBeatsTheFile(t *testing.T) {
	got, err := loadFrom(t,
		"\ufeffversion: 1\r\nname: file\r\ncontext: file\r\nlisten: file:1\r\nfunctions: [tick]\r\n"+
			"tls: {cert: a.crt, key: /b.key}\r\nredisPassword: {file: password}\r\n",
		map[string]string{
			"POSTERN_NAME": "variable", "POSTERN_CONTEXT": "variable", "POSTERN_API_TOKEN": "t",
			"POSTERN_WEBHOOK_SECRET_FROM": "file:/s", "POSTERN_TLS_CLIENT_CA": "ca",
		},
		"--name=flag", "--functions=mutate,validate", "--functions=status")
	if err != nil {
		t.Fatal(err)
	}
	for name, holds := range map[string]bool{
		"flag":                     got.Name == "flag",
		"variable":                 got.Context == "variable" && got.TLS.ClientCA == "ca",
		"file":                     got.Listen == "file:1",
		"default":                  got.RequestTimeout.Duration == 25*time.Second,
		"a list is replaced whole": slices.Equal(got.Functions, []string{"mutate", "validate", "status"}),
		"paths in the file":        got.TLS.Cert == "conf/a.crt" && got.TLS.Key == "/b.key" && got.RedisPassword.File == "conf/password",
		"secrets stay references":  got.APIToken == secret.Ref{Env: "POSTERN_API_TOKEN"} && got.WebhookSecret == secret.Ref{File: "/s"},
	} {
		if !holds {
			t.Errorf("%s: got %+v", name, got)
		}
	}
}

func TestMistakesAreNamedWithTheirPlace(t *testing.T) {
	for _, c := range []struct{ file, argument, want string }{
		{"name: a\nlistn: x\n", "", `conf/postern.yaml:2: listn: unknown key; did you mean "listen"?`},
		{"tls:\n  cert: 1\n  other: 2\n", "",
			"postern.yaml:2: tls.cert: it must be text; put it in quotes\nconf/postern.yaml:3: tls.other: unknown key"},
		{"version: 2\nnovel: true\n", "", "postern.yaml:1: version: this Postern reads version 1, not 2"},
		{"tickInterval: 7d\n", "", `tickInterval: "7d" is not a duration such as 90s, 30m or 72h`},
		{"functions: [mutat]\n", "", `functions: "mutat" is not one of mutate, validate`},
		{"functions: mutate\n", "", "functions: it must be a list"},
		{"apiToken: hunter2\n", "", "postern.yaml:1: apiToken: a secret must be a reference"},
		{"redis: redis://:hunter2@host\n", "", "redis: the file may hold no password; use redisPassword"},
		{"- a\n", "", "postern.yaml:1: it must be a map of keys to values"},
		{"name: a\n---\nname: b\n", "", "postern.yaml:3: there must be only one document"},
		{"", "--api-token=hunter2", "--api-token: a secret must be a reference"},
		{"", "--max-calls=many", `--max-calls: "many" is not a whole number`},
		{"", "--name=Shop", `name: "Shop" must be at most 40 lower-case`},
		{"", "--tls-cert=a", "tls.cert and tls.key go together"},
		{"", "--gateway=https://u:hunter2@host", "gateway: it must look like https://host:port"},
	} {
		_, err := loadFrom(t, c.file, nil, c.argument)
		if fault.KindOf(err) != fault.Invalid || !strings.Contains(err.Error(), c.want) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%q %s: got %v, want %s", c.file, c.argument, err, c.want)
		}
	}
}

func TestNoTwoSettingsShareAFlag(t *testing.T) {
	seen := map[string]string{"config": "--config", "output": "--output"}
	for _, setting := range config.Settings() {
		if other, taken := seen[setting.Flag]; taken {
			t.Errorf("%s and %s are both --%s", other, setting.Key, setting.Flag)
		}
		seen[setting.Flag] = setting.Key
	}
}

func TestTheShownConfigurationHidesPasswordsAndFitsTheSchema(t *testing.T) {
	loaded, err := loadFrom(t, "", nil, "--redis=redis+sentinel://u:hunter2@a?master=m&password=hunter2", "--api-token=env:T",
		"--policies=https://hunter2@a/b.tar.gz,https://a/b?X-Amz-Signature=hunter2&sig=hunter2,oci://a:5000/b@sha256:1f")
	if err != nil {
		t.Fatal(err)
	}
	shown, err := loaded.MaskedJSON()
	if err != nil || bytes.Contains(shown, []byte("hunter2")) ||
		!bytes.Contains(shown, []byte("u:***@a?master=m")) || !bytes.Contains(shown, []byte("a:5000/b@sha256")) {
		t.Fatalf("got %s and %v", shown, err)
	}

	parse := func(text []byte, err error) any {
		value, parseErr := jsonschema.UnmarshalJSON(bytes.NewReader(text))
		if err != nil || parseErr != nil {
			t.Fatal(err, parseErr)
		}
		return value
	}
	compiler := jsonschema.NewCompiler()
	if err := compiler.AddResource("urn:schema", parse(json.Marshal(config.Schema()))); err != nil {
		t.Fatal(err)
	}
	schema := compiler.MustCompile("urn:schema")
	if err := schema.Validate(parse(shown, nil)); err != nil {
		t.Error(err)
	}
	for _, wrong := range []string{`{"tls":{"other":1}}`, `{"log":{"level":"loud"}}`, `{"apiToken":"literal"}`} {
		if schema.Validate(parse([]byte(wrong), nil)) == nil {
			t.Errorf("the schema accepts %s", wrong)
		}
	}
}

func FuzzFile(f *testing.F) {
	for _, seed := range []string{
		"version: 1\ntls: {cert: a, key: b}", "functions: [[]]", "blueprints: {a: null}", "log: 3", "maxCalls: 1e99",
	} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		if _, err := loadFrom(t, text, nil); err != nil && fault.KindOf(err) != fault.Invalid {
			t.Errorf("%v is not bad input", err)
		}
	})
}
