package source_test

import (
	"testing"

	"postern.dev/postern/internal/fault"
	"postern.dev/postern/internal/preview/source"
)

func TestComposeAndJsonnetAreNamed(t *testing.T) {
	for want, sent := range map[string]source.Upload{
		"compose.yaml is a Compose file": {Files: files{"compose.yaml": "services: {web: {extends: base}}"}},
		"stack.yml is a Compose file":    {Files: files{"stack.yml": "version: '3'\nservices: {web: {image: nginx}}"}},
		"app/main.jsonnet is Jsonnet":    {Files: files{"app/main.jsonnet": "local a = 1; {}", "jsonnetfile.json": "{}"}},
		"main.jsonnet is Jsonnet":        {Files: files{"main.jsonnet": "local a = 1; {}"}, Paths: []string{"main.jsonnet"}},
	} {
		_, err := sent.Load(t.Context(), source.Options{})
		wantError(t, err, fault.Invalid, want)
	}
}
