package source

import (
	"cmp"
	"context"
	"encoding/gob"
	"fmt"
	"io"
	"path"
	"strings"

	"postern.dev/postern/internal/document"
	"postern.dev/postern/internal/fault"
	"postern.dev/postern/internal/preview/source/capped"
	"postern.dev/postern/plan"
)

// maxKustomized is about the most objects that Kustomize can build in renderTimeout.
const maxKustomized = 5000

// kustomize builds a folder in a child process. With rootOnly, a kustomization reads only files below itself.
func kustomize(ctx context.Context, from *loader, root string, options Options, rootOnly bool) ([]plan.Object, error) {
	view := &kustomizeView{
		from: from, root: root, tokens: newTokens(options.Variables, anyVariable()), maxObjects: cmp.Or(options.MaxObjects, maxKustomized),
		verbatim: map[string]bool{}, secretFiles: map[string]bool{}, documents: map[string][]document.Document{},
	}
	view.output = document.Budget{MaxValues: options.MaxValues, Reserve: from.aliases.Reserve}
	var objects []plan.Object
	var refusal error
	err := capped.Converse(ctx, kustomizeJob, renderTimeout, func(child io.Reader, toChild io.Writer) error {
		objects, refusal = view.attend(gob.NewDecoder(child), gob.NewEncoder(toChild), buildOrder{Root: root, RootOnly: rootOnly})
		return nil
	})
	if err != nil {
		return nil, fmt.Errorf("%s: kustomize: %w", root, err)
	}
	return objects, refusal
}

// attend orders a build, answers the child's questions about files, and gathers what it built.
func (v *kustomizeView) attend(messages *gob.Decoder, answers *gob.Encoder, order buildOrder) ([]plan.Object, error) {
	var objects []plan.Object
	outputBytes := 0
	_ = answers.Encode(order) // If the child has gone, the next read says so.
	for {
		var message childMessage
		if messages.Decode(&message) != nil { // Kustomize answers some malformed objects with a panic or log.Fatal.
			return nil, fault.Invalid.Errorf("%s: kustomize: it failed on a malformed object: is one of its keys empty, or not text?", v.root)
		}

		switch {
		case message.Failure != "":
			return nil, fault.Invalid.Errorf("%s: kustomize: %s", v.root, v.redact(message.Failure))
		case message.Done:
			return objects, nil
		case message.Stat != "":
			_ = answers.Encode(fileAnswer{Type: v.from.typeOf(message.Stat)})
		case message.Read != "":
			answer, err := v.read(message.Read)
			if err != nil {
				return nil, err
			}
			_ = answers.Encode(answer)
		case message.Built != nil:
			outputBytes += len(message.Built.JSON)
			if outputBytes > MaxBytes {
				return nil, fault.TooLarge.Errorf("%s: once it is built, the manifests are larger than %d MiB", v.root, MaxBytes>>20)
			}
			object, err := v.object(message.Built)
			if err != nil {
				return nil, err
			}
			objects = append(objects, object)
		}
	}
}

func (v *kustomizeView) object(built *builtObject) (plan.Object, error) {
	file := path.Join(v.root, built.File)
	docs, err := document.Parser{Budget: &v.output}.Parse(file, []byte(v.tokens.show(string(built.JSON))))
	if err != nil {
		return plan.Object{}, err
	}
	if err := docs[0].CheckObject(); err != nil {
		return plan.Object{}, err
	}
	content := docs[0].Object()
	v.tokens.showInSecret(content.Object)
	return plan.Object{Content: content.Object, Origin: v.origin(file, content.GetKind(), content.GetName())}, nil
}

// origin finds the document that an object began as, though it may have gained a prefix and a suffix.
func (v *kustomizeView) origin(file, kind, name string) plan.Origin {
	origin, longest := plan.Origin{File: file}, -1
	for _, doc := range v.documents[file] {
		written := doc.Object()
		if written.GetKind() == kind && strings.Contains(name, written.GetName()) && len(written.GetName()) > longest {
			origin, longest = originOf(doc), len(written.GetName())
		}
	}
	return origin
}
