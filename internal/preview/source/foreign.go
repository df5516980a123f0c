package source

import (
	"path"
	"strings"

	"postern.dev/postern/internal/document"
	"postern.dev/postern/internal/fault"
	"postern.dev/postern/internal/kube/object"
)

func isJsonnet(name string) bool {
	extension := strings.ToLower(path.Ext(name))
	return extension == ".jsonnet" || extension == ".libsonnet"
}

// isPolicyTest recognises the test files of Postern, gator and Kyverno's CLI. They look like objects, but no cluster takes them.
func isPolicyTest(doc document.Document) bool {
	group, _, _ := strings.Cut(doc.Object().GetAPIVersion(), "/")
	return group == "test.postern.dev" || group == "test.gatekeeper.sh" || group == "cli.kyverno.io"
}

func errJsonnet(name string) error {
	return fault.Invalid.Errorf("%s is Jsonnet, which Postern does not evaluate; "+
		"commit what 'jsonnet' or 'tk export' makes of it, or send that with 'postern provision -f'", name)
}

// explainForeign names the format of a file that is no manifest, if it is one that users mistake for a source.
func explainForeign(name string, data []byte, err error) error {
	if isJsonnet(name) {
		return errJsonnet(name)
	}
	docs, _ := document.Parser{LastKeyWins: true}.Parse(name, data) // err has said why it does not parse
	if len(docs) == 0 {
		return err
	}
	content := docs[0].Object().Object
	if content["kind"] != nil || content["apiVersion"] != nil {
		return err
	}
	services := object.Map(content, "services")
	for service := range services {
		if described := object.Map(services, service); described["image"] != nil || described["build"] != nil {
			return errCompose(name)
		}
	}
	if services != nil && strings.Contains(path.Base(name), "compose") {
		return errCompose(name)
	}
	return err
}

func errCompose(name string) error {
	return fault.Invalid.Errorf("%s is a Compose file, which Postern does not deploy; "+
		"convert it with 'kompose convert', or pass over it with exclude", name)
}
