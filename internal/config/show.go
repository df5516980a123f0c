package config

import (
	"encoding/json"
	"reflect"
	"strings"

	"postern.dev/postern/internal/config/schema"
	"postern.dev/postern/internal/document/lazy"
)

// These match text and not a parsed URL, so that a malformed address is masked too.
var (
	passwordInAuthority = lazy.Regexp(`(://[^:/@"\s]*:)[^"\s]*@`)
	portThenPath        = lazy.Regexp(`^://[^:]*:\d+/`)
	tokenAsUser         = lazy.Regexp(`(https?://)[^:/@"\s]+@`)
	passwordInQuery     = lazy.Regexp(`(?i)((?:[?&]|\\u0026)[\w.-]*(?:password|secret|token|credential|key|sig|signature)=)[^&"\\\s]*`)
)

func maskPassword(text string) string {
	text = passwordInAuthority().ReplaceAllStringFunc(text, func(found string) string {
		if portThenPath().MatchString(found) { // as in oci://host:5000/name@sha256:...
			return found
		}
		return passwordInAuthority().ReplaceAllString(found, "${1}***@")
	})
	text = tokenAsUser().ReplaceAllString(text, "${1}***@")
	return passwordInQuery().ReplaceAllString(text, "${1}***")
}

// MaskedJSON is the configuration for display. Secrets are references already,
// which leaves only the passwords inside URLs to hide.
func (c *Config) MaskedJSON() (json.RawMessage, error) {
	encoded, err := json.Marshal(c)
	return json.RawMessage(maskPassword(string(encoded))), err
}

// Schema is the JSON Schema of postern.yaml.
func Schema() *schema.Schema {
	root := schema.For(reflect.TypeFor[Config]())
	root.WithSchema("https://json-schema.org/draft/2020-12/schema").WithTitle(DefaultFile)
	defaults := reflect.ValueOf(Default()).Elem()
	for _, setting := range allSettings() {
		member := root
		for key := range strings.SplitSeq(setting.Key, ".") {
			member = member.Properties[key].TypeObject
		}
		member.WithDescription(setting.prose())
		if setting.Default != "" {
			member.WithDefault(defaults.FieldByIndex(setting.index).Interface())
		}
	}
	return root
}
