package source

import (
	"path"

	"postern.dev/postern/internal/document"
	"postern.dev/postern/internal/fault"
)

// A kustomizeView gives Kustomize its files: with text decoded and variables hidden, and each kustomization checked first.
type kustomizeView struct {
	from   *loader
	root   string
	tokens *tokens
	// verbatim files are a generator's data, whose bytes must stay as they are.
	verbatim  map[string]bool
	documents map[string][]document.Document
	inline    []string
	// secretFiles are a Secret generator's, and secrets is what an error may not quote.
	secretFiles map[string]bool
	secrets     secrets
	// output counts what is built apart from what it is built of, so that no object counts twice.
	output document.Budget
	// objects counts what the kustomizations list and generate, up to maxObjects.
	objects, maxObjects int
}

func (v *kustomizeView) read(name string) (fileAnswer, error) {
	if v.from.typeOf(name) != regular {
		return fileAnswer{Type: missing}, nil
	}
	data, err := v.prepare(name)
	return fileAnswer{Type: regular, Data: data}, err
}

func (v *kustomizeView) prepare(name string) ([]byte, error) {
	data, err := v.from.read(name)
	switch {
	case err != nil:
		return nil, err
	case isKustomization(path.Base(name)):
		return v.checkKustomization(name, data)
	case !v.verbatim[name]:
		data, err = document.Text(name, data)
	}
	if v.secretFiles[name] {
		v.secrets.addLines(string(data))
	}
	return v.tokens.hide(data), err
}

// checkCount refuses before the build what would be refused after it: Kustomize's time grows with the square of the objects.
func (v *kustomizeView) checkCount() error {
	if v.objects > v.maxObjects {
		return fault.TooLarge.Errorf("%s: the kustomization has more than %d objects", v.root, v.maxObjects)
	}
	return nil
}
