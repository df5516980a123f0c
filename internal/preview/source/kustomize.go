package source

import (
	"context"
	"fmt"
	"io"
	"log"
	"path"
	"regexp"
	"runtime/debug"
	"strconv"
	"strings"

	"sigs.k8s.io/kustomize/api/krusty"
	"sigs.k8s.io/kustomize/api/resource"
	"sigs.k8s.io/kustomize/api/types"

	"postern.dev/postern/internal/document"
	"postern.dev/postern/internal/fault"
	"postern.dev/postern/plan"
)

// kustomizeLock lets one build run at a time: each resets the library's global schema.
var kustomizeLock = make(chan struct{}, 1)

// kustomize builds a folder. With rootOnly, a kustomization reads only files below itself.
func kustomize(ctx context.Context, from *loader, root string, variables plan.Variables, rootOnly bool) ([]plan.Object, error) {
	select {
	case kustomizeLock <- struct{}{}:
		defer func() { <-kustomizeLock }()
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	view := &kustomizeView{
		cancelled: ctx.Err, from: from, root: root, tokens: newTokens(variables, anyVariable),
		verbatim: map[string]bool{}, documents: map[string][]document.Document{},
	}
	options := krusty.MakeDefaultOptions()
	options.PluginConfig = types.DisabledPluginConfig()
	if !rootOnly {
		options.LoadRestrictions = types.LoadRestrictionsNone
	}
	resources, err := view.build(options)
	switch {
	case view.refusal != nil: // Kustomize hides the cause of a failed read.
		return nil, view.refusal
	case err != nil:
		return nil, fault.Invalid.Errorf("%s: kustomize: %s", root, view.redact(err.Error()))
	}
	objects := make([]plan.Object, len(resources))
	for i, built := range resources {
		if objects[i], err = view.object(built); err != nil {
			return nil, err
		}
	}
	return objects, nil
}

func (v *kustomizeView) build(options *krusty.Options) (resources []*resource.Resource, err error) {
	guard := exitGuard{log.Writer()}
	log.SetOutput(guard)
	// The library panics on some ill-typed objects, and so does the guard.
	defer func() {
		log.SetOutput(guard.others)
		if cause := recover(); cause != nil {
			err = fmt.Errorf("it failed on a malformed object: %v", cause)
		}
	}()
	built, err := krusty.MakeKustomizer(options).Run(v, path.Join("/", v.root))
	if err != nil {
		return nil, err
	}
	return built.Resources(), nil
}

// An exitGuard takes the standard log's output during a build. Kustomize answers
// some malformed objects with log.Fatal, which would let one pull request stop
// a gateway; the write is the last moment at which that can become a panic.
type exitGuard struct{ others io.Writer }

func (g exitGuard) Write(line []byte) (int, error) {
	stack := string(debug.Stack())
	switch {
	case !strings.Contains(stack, "sigs.k8s.io/kustomize/"):
		return g.others.Write(line)
	case strings.Contains(stack, "\nlog.Fatal"):
		panic("is one of its keys empty, or not text?") // The line may quote a Secret.
	}
	return len(line), nil // A warning, in words that a pull request's author may have chosen.
}

var quotedConfig = regexp.MustCompile("(?s) with config: `.*\n`")

// redact takes out of a message the inline patches that Kustomize quotes: they may patch a Secret.
func (v *kustomizeView) redact(message string) string {
	message = quotedConfig.ReplaceAllString(message, "")
	for _, inline := range v.inline {
		inline = strings.TrimSpace(inline)
		if inline != "" {
			message = strings.NewReplacer(strconv.Quote(inline), "(inline)", inline, "(inline)").Replace(message)
		}
	}
	message, _, _ = strings.Cut(message, "\n")
	return v.tokens.show(message)
}

func (v *kustomizeView) object(built *resource.Resource) (plan.Object, error) {
	origin := v.origin(built)
	if err := built.SetOrigin(nil); err != nil {
		return plan.Object{}, fault.Invalid.Errorf("%s: %w", origin, err)
	}
	encoded, err := built.MarshalJSON()
	if err != nil {
		return plan.Object{}, fault.Invalid.Errorf("%s: %w", origin, err)
	}
	docs, err := document.Parse(origin.File, []byte(v.tokens.show(string(encoded))))
	if err != nil {
		return plan.Object{}, err
	}
	if err := docs[0].CheckObject(); err != nil {
		return plan.Object{}, err
	}
	content := docs[0].Object().Object
	v.tokens.showInSecret(content)
	return plan.Object{Content: content, Origin: origin}, nil
}

// origin finds the document that an object began as, though it may have gained a prefix and a suffix.
func (v *kustomizeView) origin(built *resource.Resource) plan.Origin {
	recorded, err := built.GetOrigin()
	if err != nil || recorded == nil {
		return plan.Origin{File: v.root}
	}
	origin, longest := plan.Origin{File: path.Join(v.root, recorded.Path+recorded.ConfiguredIn)}, -1
	name := v.tokens.show(built.GetName())
	for _, doc := range v.documents[origin.File] {
		written := doc.Object()
		if written.GetKind() == built.GetKind() && strings.Contains(name, written.GetName()) && len(written.GetName()) > longest {
			origin, longest = originOf(doc), len(written.GetName())
		}
	}
	return origin
}
