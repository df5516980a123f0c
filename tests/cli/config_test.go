package cli_test

import (
	"encoding/json"
	"testing"

	"postern.dev/postern/tests/harness"
)

func TestAFlagBeatsAVariableWhichBeatsTheFile(t *testing.T) {
	t.Parallel()
	p := harness.New(t).With("POSTERN_MAX_CALLS", "2").With("POSTERN_MAX_REVIEWS", "2")
	p.WriteFile(t, "postern.yaml", "\ufeffname: shop\r\nmaxCalls: 1\r\nmaxReviews: 1\r\n")
	type settings struct {
		Name, Listen         string
		MaxCalls, MaxReviews int
	}
	var got settings
	p.Run(t, "config", "--max-reviews", "3", "-o", "json").Expect(t, 0).Decode(t, &got)
	if want := (settings{Name: "shop", Listen: "127.0.0.1:8080", MaxCalls: 2, MaxReviews: 3}); got != want {
		t.Errorf("got %+v, want %+v", got, want)
	}
}

func TestWhatConfigPrintsIsAConfigurationThatMeansTheSame(t *testing.T) {
	t.Parallel()
	p := harness.New(t)
	p.WriteFile(t, "postern.yaml", "blueprints: {shop: {ttl: 72h}}\n"+
		"runners: {default: {namespace: runs, image: a, env: {DEBUG: 'no', BUILD: '1e3'}}}\n")
	first := p.Run(t, "config").Expect(t, 0, "shop:", "namespace: runs").Stdout
	p.WriteFile(t, "postern.yaml", first)
	if second := p.Run(t, "config").Expect(t, 0).Stdout; second != first {
		t.Errorf("it printed\n%s\nand from that\n%s", first, second)
	}
}

func TestConfigShowsNoSecret(t *testing.T) {
	t.Parallel()
	p := harness.New(t).With("POSTERN_WEBHOOK_SECRET", harness.WebhookSecret).With("POSTERN_REDIS", "redis://cache:hunter2@127.0.0.1:1")
	for _, format := range []string{"text", "json"} {
		shown := p.Run(t, "config", "-o", format).Expect(t, 0, "POSTERN_API_TOKEN", "POSTERN_WEBHOOK_SECRET", "***@127.0.0.1:1")
		expectNone(t, shown, harness.APIToken, harness.WebhookSecret, "hunter2")
	}
	p.WriteFile(t, "postern.yaml", "apiToken: hunter2\n")
	expectNone(t, p.Run(t, "config").Expect(t, 2, "postern.yaml:1", "must be a reference"), "hunter2")
}

func TestEveryMistakeInTheFileIsNamedWithItsLine(t *testing.T) {
	t.Parallel()
	p := harness.New(t)
	p.WriteFile(t, "postern.yaml", "version: 1\npolices: []\nlog:\n  level: loud\n")
	p.Run(t, "config").Expect(t, 2, `postern.yaml:2: polices: unknown key; did you mean "policies"?`, "postern.yaml:4: log.level")
	p.WriteFile(t, "postern.yaml", "version: 2\n")
	p.Run(t, "config").Expect(t, 2, "reads version 1, not 2")
}

func TestTheSchemaHasEveryKeyThatConfigPrints(t *testing.T) {
	t.Parallel()
	p := harness.New(t)
	var (
		schema    struct{ Properties map[string]json.RawMessage }
		effective map[string]json.RawMessage
	)
	p.Run(t, "config", "--schema").Expect(t, 0, `"$schema"`).Decode(t, &schema)
	p.Run(t, "config", "-o", "json").Expect(t, 0, `"listen"`).Decode(t, &effective)
	for key := range effective {
		if schema.Properties[key] == nil {
			t.Errorf("the schema lacks %s", key)
		}
	}
}
