package infra

import (
	"bytes"
	"cmp"
	_ "embed"
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"regexp"
	"strings"

	jsonpatch "github.com/evanphx/json-patch/v5"
	"sigs.k8s.io/yaml"

	"postern.dev/postern/infra/artifact"
	"postern.dev/postern/internal/admission/webhook/certificate"
	"postern.dev/postern/internal/config"
	"postern.dev/postern/internal/config/schema"
	"postern.dev/postern/internal/fault"
)

//go:embed defaults.yaml
var defaultValues []byte

// values is the chart's values.yaml.
type values struct {
	config.Installation // embedded, so that its keys are at the top

	Secrets secretValues `json:"secrets" doc:"Leave these empty, and each is made once and then kept. A tool that renders without the cluster, as Argo CD does, would make new ones every time: there, set them all"`
}

type secretValues struct {
	WebhookSecret string `json:"webhookSecret" doc:"The path segment that the apiserver adds: lower-case letters and digits. Each line is accepted, and the first is sent"`
	APIToken      string `json:"apiToken" doc:"The provisioner's bearer token. Each line is accepted"`
	MonitorToken  string `json:"monitorToken" doc:"The bearer token of admission, the watcher and the auditor, for postern monitor, postern doctor and the console"`
	RedisPassword string `json:"redisPassword" doc:"The password of the Redis beside Postern"`
	CACert        string `json:"caCert" doc:"The certificate of Postern's own authority, as PEM"`
	CAKey         string `json:"caKey" doc:"That authority's key, as PEM"`
}

// valuesOf lays the configuration's install key over the defaults.
func valuesOf(m Module) (values, error) {
	given := values{Installation: m.Config.Installation}
	given.Image = cmp.Or(given.Image, artifact.ImageName(m.Version))
	if given.Certificate.CABundle != "" {
		bundle := certificate.CleanBundle([]byte(given.Certificate.CABundle))
		if len(bundle) == 0 {
			return values{}, fault.Invalid.Errorf("install.certificate.caBundle holds no PEM certificate")
		}
		given.Certificate.CABundle = string(bundle)
	}

	defaults, defaultsErr := yaml.YAMLToJSON(defaultValues)
	overrides, overridesErr := json.Marshal(given)
	both, err := jsonpatch.MergePatch(defaults, overrides)
	var result values
	return result, errors.Join(defaultsErr, overridesErr, err, json.Unmarshal(both, &result))
}

// document writes values.yaml: every key, under its description.
func (v values) document() ([]byte, error) {
	var text bytes.Buffer
	err := writeValues(&text, reflect.ValueOf(v), "")
	return bytes.TrimLeft(text.Bytes(), "\n"), err
}

func writeValues(text *bytes.Buffer, group reflect.Value, indent string) error {
	for field := range schema.Fields(group.Type()) {
		if indent == "" {
			text.WriteString("\n")
		}
		fmt.Fprintf(text, "%s# %s\n", indent, describe(field))
		value := group.FieldByIndex(field.Index)
		if field.Type.Kind() == reflect.Struct && !strings.HasPrefix(field.Type.PkgPath(), "k8s.io/") {
			fmt.Fprintf(text, "%s%s:\n", indent, field.Key)
			if err := writeValues(text, value, indent+"  "); err != nil {
				return err
			}
			continue
		}
		entry, err := yaml.Marshal(map[string]any{field.Key: orEmpty(value)})
		if err != nil {
			return err
		}
		for line := range bytes.Lines(entry) {
			fmt.Fprintf(text, "%s%s", indent, line)
		}
	}
	return nil
}

// flagArgument is the word that a setting's help has in capitals, to name its flag's argument.
var flagArgument = regexp.MustCompile(`\b(REF|POLICY|SOURCE)\b`)

func describe(field schema.Field) string {
	description := flagArgument.ReplaceAllStringFunc(field.Description(), strings.ToLower)
	if choices := field.Enum(); choices != nil {
		description += " (" + strings.Join(choices, ", ") + ")"
	}
	return strings.ToUpper(description[:1]) + description[1:] + "."
}

// orEmpty avoids null, which to Helm means that a key is to be removed.
func orEmpty(value reflect.Value) any {
	switch kind := value.Kind(); {
	case kind == reflect.Slice && value.IsNil():
		return []any{}
	case (kind == reflect.Map || kind == reflect.Pointer) && value.IsNil():
		return struct{}{}
	}
	return value.Interface()
}

// valuesSchema is values.schema.json, in the draft that every Helm understands.
func valuesSchema() ([]byte, error) {
	root := schema.For(reflect.TypeFor[values]())
	root.WithSchema("http://json-schema.org/draft-07/schema#")
	root.Properties["global"] = new(schema.Schema).WithDescription("What a parent chart passes to all of its charts").ToSchemaOrBool()
	return json.MarshalIndent(root, "", "  ")
}
