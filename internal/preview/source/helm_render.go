package source

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"postern.dev/postern/internal/document/lazy"
	"postern.dev/postern/internal/fault"
	"postern.dev/postern/plan"
)

const (
	kubeconfigFile = "kubeconfig"
	// One error names every unknown kind, but a chart may render more once it sees those.
	maxUnknownKindRetries = 3
)

var unknownKind = lazy.Regexp(`resource mapping not found for .* no matches for kind "(\w+)" in version "([\w./-]+)"`)

// An unknownKindsError is Helm's refusal of the kinds that a cluster lacks, each as GROUP/VERSION/Kind.
type unknownKindsError []string

func (e unknownKindsError) Error() string {
	return fmt.Sprintf("the cluster has no kind %.200s", e[0])
}

func unknownKindsIn(log string) (kinds unknownKindsError) {
	for _, match := range unknownKind().FindAllStringSubmatch(log, -1) {
		kinds = append(kinds, match[2]+"/"+match[1])
	}
	return kinds
}

// A renderer runs Helm on a chart that has been written to a private folder.
type renderer struct {
	program, dir string
	arguments    []string
	chart        *chartCopy
	tokens       *tokens
	options      Options
	// server is nil until connect.
	server *helmServer
	// size is that of the last render.
	size int
}

func (r *renderer) render(ctx context.Context) ([]plan.Object, error) {
	rendered, err := r.run(ctx)
	if err != nil {
		return nil, fmt.Errorf("%s: helm: %w", r.chart.root, err)
	}
	r.size = len(rendered)
	return r.chart.renderedObjects(r.tokens.show(rendered), r.tokens)
}

func (r *renderer) run(ctx context.Context) (string, error) {
	rendered, err := runHelm(ctx, r.program, r.dir, r.arguments, renderTimeout)
	// Kinds that the cluster lacks are for the plan to judge, which may define them or drop them.
	for retries := 0; retries < maxUnknownKindRetries && r.advertiseUnknownKinds(err); retries++ {
		rendered, err = runHelm(ctx, r.program, r.dir, r.arguments, renderTimeout)
	}
	if err != nil && r.server != nil && ctx.Err() == nil {
		return "", r.server.explain(err)
	}
	return rendered, err
}

func (r *renderer) advertiseUnknownKinds(err error) (added bool) {
	unknown, _ := errors.AsType[unknownKindsError](err)
	for _, kind := range unknown {
		added = r.server != nil && r.server.advertise(kind) || added
	}
	return added
}

// connect makes later renders see the environment.
func (r *renderer) connect(ctx context.Context) (stop func() error, err error) {
	version, err := runHelm(ctx, r.program, r.dir, []string{"version", "--short"}, renderTimeout)
	if err != nil {
		return nil, fault.Unavailable.Errorf("helm version: %w", err)
	}
	// For an install, Helm would ask for each object, to refuse any that exists. renderRevision says which this is.
	flags := []string{"--dry-run=server", "--disable-openapi-validation", "--is-upgrade"}
	if strings.HasPrefix(version, "v3.") {
		flags = append(flags, "--validate") // without it Helm 3 asks for no capabilities, and with it Helm 4 refuses to run
	}
	r.arguments = slices.Insert(r.arguments, 1, flags...)

	if r.server, err = newHelmServer(ctx, r.options); err != nil {
		return nil, err
	}
	kubeconfig, stop, err := r.server.listen(ctx)
	if err != nil {
		return nil, err
	}
	if err := os.WriteFile(filepath.Join(r.dir, kubeconfigFile), kubeconfig, 0o600); err != nil {
		_ = stop()
		return nil, err
	}
	return stop, nil
}

// renderRevision renders the chart as one revision of its release, of which the first is the install.
//
// No flag of "helm template" sets the revision. But all templates share one .Release, and Helm runs the deepest first.
func (r *renderer) renderRevision(ctx context.Context, revision int) ([]plan.Object, error) {
	const template = `{{- $_ := set .Release "Revision" %d }}
		{{- $_ = set .Release "IsInstall" %t }}
		{{- $_ = set .Release "IsUpgrade" %t }}`
	folder := filepath.Join(r.dir, "chart", "templates", strings.Repeat("z/", maxFolderDepth))
	if err := os.MkdirAll(folder, 0o700); err != nil {
		return nil, err
	}
	text := fmt.Appendf(nil, template, revision, revision == 1, revision > 1)
	if err := os.WriteFile(filepath.Join(folder, "release"), text, 0o600); err != nil {
		return nil, err
	}
	return r.render(ctx)
}
