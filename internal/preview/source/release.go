package source

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"io/fs"
	"os"

	"k8s.io/apimachinery/pkg/runtime/schema"
	utiljson "k8s.io/apimachinery/pkg/util/json"
	"k8s.io/apimachinery/pkg/version"

	"postern.dev/postern/internal/preview/source/generated"
	"postern.dev/postern/kubeclient"
	"postern.dev/postern/plan"
)

// An Environment is where charts are deployed to.
type Environment interface {
	// Capabilities gives the cluster's version and APIs.
	Capabilities(ctx context.Context) (version.Info, kubeclient.Discovery, error)
	// Objects lists the objects of a kind that a chart's lookup may find.
	Objects(ctx context.Context, kind schema.GroupVersionKind) ([]map[string]any, error)
	// LastPush is the zero Push for a new environment.
	LastPush(ctx context.Context) (Push, error)
	// SetRelease is told what the chart in a folder has rendered, to store it with this push.
	SetRelease(folder string, release Release)
}

// A Push is what an environment was given.
type Push struct {
	Number    int
	Manifests []map[string]any
	// Releases are by the chart's folder. The first version of Postern stored none.
	Releases map[string]Release
}

// A Release is what a chart rendered. It is stored because a second render would differ, in its revision if in nothing else,
// and repeating a request must change nothing.
type Release struct {
	// Inputs is a digest of the chart, its values and the variables.
	Inputs   string          `json:"inputs"`
	Revision int             `json:"revision"`
	Objects  []releaseObject `json:"objects"`
	// Upgrade says that the upgrade hooks run, and not the install hooks. It is the environment's to set.
	Upgrade bool `json:"upgrade,omitempty"`
}

type releaseObject struct {
	Template string          `json:"template"`
	Content  json.RawMessage `json:"content"`
}

func newRelease(inputs string, revision int, objects []plan.Object) (Release, error) {
	release := Release{Inputs: inputs, Revision: revision}
	for _, rendered := range objects {
		content, err := json.Marshal(rendered.Content)
		if err != nil {
			return Release{}, err
		}
		release.Objects = append(release.Objects, releaseObject{Template: rendered.Origin.File, Content: content})
	}
	return release, nil
}

func (r Release) objects(folder string) ([]plan.Object, error) {
	objects := make([]plan.Object, len(r.Objects))
	for i, stored := range r.Objects {
		objects[i] = plan.Object{Origin: plan.Origin{File: stored.Template}, Chart: folder}
		if err := utiljson.Unmarshal(stored.Content, &objects[i].Content); err != nil {
			return nil, fmt.Errorf("the stored release of %s: %w", folder, err)
		}
	}
	return objects, nil
}

// release installs or upgrades the chart in its environment, unless the last push had the same inputs.
func (r *renderer) release(ctx context.Context) ([]plan.Object, error) {
	last, err := r.options.Environment.LastPush(ctx)
	if err != nil {
		return nil, err
	}
	inputs, err := r.digest()
	if err != nil {
		return nil, err
	}

	release := last.Releases[r.chart.root]
	if release.Inputs != inputs {
		objects, revision, err := r.nextRevision(ctx, last)
		if err != nil {
			return nil, err
		}
		if release, err = newRelease(inputs, revision, objects); err != nil {
			return nil, err
		}
	}
	r.options.Environment.SetRelease(r.chart.root, release)
	return release.objects(r.chart.root)
}

func (r *renderer) nextRevision(ctx context.Context, last Push) (objects []plan.Object, revision int, err error) {
	stop, err := r.connect(ctx)
	if err != nil {
		return nil, 0, err
	}
	defer func() { _ = stop() }()

	if release, installed := last.Releases[r.chart.root]; installed {
		previous, err := release.objects(r.chart.root)
		if err != nil {
			return nil, 0, err
		}
		objects, err = r.upgrade(ctx, release.Revision+1, contents(previous))
		return objects, release.Revision + 1, err
	}

	// With no release, the chart is installed all the same if its objects are: it has moved, or an older Postern deployed it.
	objects, err = r.renderRevision(ctx, 1)
	if err != nil || !generated.Overlap(contents(objects), last.Manifests) {
		return objects, 1, err
	}
	objects, err = r.upgrade(ctx, last.Number+1, last.Manifests)
	return objects, last.Number + 1, err
}

// upgrade renders twice, to learn which values are generated, and gives those the values that they had.
func (r *renderer) upgrade(ctx context.Context, revision int, previous []map[string]any) ([]plan.Object, error) {
	objects, err := r.renderRevision(ctx, revision)
	if err != nil {
		return nil, err
	}
	second, err := r.renderRevision(ctx, revision)
	if err != nil {
		return nil, err
	}
	if err := generated.Keep(contents(objects), contents(second), previous); err != nil {
		return nil, fmt.Errorf("%s: %w", r.chart.root, err)
	}
	return objects, nil
}

func contents(objects []plan.Object) []map[string]any {
	all := make([]map[string]any, len(objects))
	for i, one := range objects {
		all[i] = one.Content
	}
	return all
}

// digest covers all that Helm is given. It covers every variable too, so that each commit is an upgrade.
func (r *renderer) digest() (string, error) {
	sum := sha256.New()
	_, _ = fmt.Fprintf(sum, "%q %q %q\n", r.arguments, r.options.Variables.Values, r.options.Variables.Defaults) // a hash takes every write
	files := os.DirFS(r.dir)
	err := fs.WalkDir(files, ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		data, err := fs.ReadFile(files, name)
		_, _ = fmt.Fprintf(sum, "%q %x\n", name, sha256.Sum256(data))
		return err
	})
	return hex.EncodeToString(sum.Sum(nil)), err
}
