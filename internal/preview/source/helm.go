package source

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"strings"
	"time"

	"postern.dev/postern/internal/document/lazy"
	"postern.dev/postern/internal/fault"
	"postern.dev/postern/internal/naming"
	"postern.dev/postern/internal/preview/source/capped"
	"postern.dev/postern/internal/preview/source/chartrepo"
	"postern.dev/postern/plan"
)

const (
	maxHelmError = 2000
	// maxHelmLog has room for the warnings that come before an error.
	maxHelmLog = 1 << 20
)

// Helm says how charts are rendered. Values take variables, the chart's own too.
type Helm struct {
	Release     string         `json:"release,omitempty" doc:"the release's name; unless set, the chart's"`
	ValuesFiles []string       `json:"valuesFiles,omitempty" doc:"files of values in the repository, counted from the chart's folder; later ones win"`
	Values      map[string]any `json:"values,omitempty" doc:"values that win over every file"`
	KubeVersion string         `json:"kubeVersion,omitempty" doc:"the Kubernetes version that the chart sees; unless set, the cluster's"`
	APIVersions []string       `json:"apiVersions,omitempty" doc:"API versions that the chart sees besides the cluster's, such as monitoring.coreos.com/v1"`

	Repositories []chartrepo.Repository `json:"repositories,omitempty" doc:"where dependencies may be fetched from; an entry may be its url alone"`
	Chart        chartrepo.Chart        `json:"chart,omitzero" doc:"a published chart to deploy, in place of the repository's manifests"`
}

// IsPublished reports whether the manifests come from a published chart, and not from files.
func (h Helm) IsPublished() bool { return h.Chart != chartrepo.Chart{} }

func renderChart(ctx context.Context, from *loader, root string, options Options) ([]plan.Object, error) {
	chart, err := chartFiles(from, root)
	if err != nil {
		return nil, err
	}
	return chart.render(ctx, from, options)
}

// render runs helm on a private copy of the chart and its dependencies.
func (c *chartCopy) render(ctx context.Context, from *loader, options Options) (objects []plan.Object, err error) {
	r := &renderer{chart: c, options: options, tokens: newTokens(options.Variables, prefixedVariable())}
	if r.program, err = exec.LookPath("helm"); err != nil {
		return nil, fault.Invalid.Errorf("%s is a Helm chart, and the helm program is not installed here", path.Join(c.root, chartFile))
	}
	if err := c.fetchDependencies(ctx, from, options); err != nil {
		return nil, err
	}
	if r.dir, err = os.MkdirTemp("", "postern-helm-"); err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(r.dir)) }()

	if err := c.write(filepath.Join(r.dir, "chart"), r.tokens); err != nil {
		return nil, err
	}
	if r.arguments, err = helmArguments(from, c, r.dir, options); err != nil {
		return nil, err
	}
	if options.Environment == nil {
		objects, err = r.render(ctx)
	} else {
		objects, err = r.release(ctx)
	}
	from.bytes += r.size
	if from.bytes > MaxBytes {
		return nil, fault.TooLarge.Errorf("%s: once it is rendered, the manifests are larger than %d MiB", c.root, MaxBytes>>20)
	}
	return objects, err
}

func helmArguments(from *loader, chart *chartCopy, dir string, options Options) ([]string, error) {
	helm := options.Helm
	release, err := options.Variables.Text(cmp.Or(helm.Release, naming.Slug(chart.name)))
	if err != nil {
		return nil, fault.Invalid.Errorf("helm.release: %w", err)
	}
	// A values schema can refer to any URL or local file, so it is not used.
	arguments := []string{"template", "--include-crds", "--skip-schema-validation", "--namespace=" + options.namespace()}
	if helm.KubeVersion != "" {
		arguments = append(arguments, "--kube-version="+helm.KubeVersion)
	}
	for _, version := range helm.APIVersions {
		arguments = append(arguments, "--api-versions="+version)
	}
	for i := range len(helm.ValuesFiles) + 1 {
		var values []byte
		if i < len(helm.ValuesFiles) {
			name := path.Join(chart.valuesFolder, helm.ValuesFiles[i])
			if values, err = from.read(name); err == nil {
				values, err = chart.expandValuesFile(name, values, options.Variables)
			}
		} else {
			values, err = expandValues("helm.values", helm.Values, options.Variables)
		}
		if err != nil {
			return nil, err
		}
		name := fmt.Sprintf("values-%d.json", i)
		if err := os.WriteFile(filepath.Join(dir, name), values, 0o600); err != nil {
			return nil, err
		}
		arguments = append(arguments, "--values="+name)
	}
	return append(arguments, "--", release, "./chart"), nil
}

func (c *chartCopy) expandValuesFile(name string, data []byte, variables plan.Variables) ([]byte, error) {
	docs, err := c.parser.Parse(name, data)
	if err != nil || len(docs) == 0 {
		return []byte("{}"), err
	}
	if len(docs) > 1 || docs[0].Object().Object == nil {
		return nil, docs[len(docs)-1].Errorf("Helm's values must be one map")
	}
	return expandValues(name, docs[0].Object().Object, variables)
}

func expandValues(name string, values map[string]any, variables plan.Variables) ([]byte, error) {
	expanded, err := variables.Expand(values)
	if err != nil {
		return nil, fault.Invalid.Errorf("%s: %w", name, err)
	}
	return json.Marshal(expanded)
}

func runHelm(ctx context.Context, program, dir string, arguments []string, timeout time.Duration) (string, error) {
	stdout, stderr := &boundedBuffer{limit: MaxBytes}, &boundedBuffer{limit: maxHelmLog}
	command := exec.Command(program, arguments...)
	command.Dir, command.Stdout, command.Stderr = dir, stdout, stderr
	// No real cluster, no plugins, no repositories and none of this process's secrets.
	command.Env = []string{"HOME=" + dir, "PATH=" + os.Getenv("PATH"), "KUBECONFIG=" + filepath.Join(dir, kubeconfigFile), "HELM_NO_PLUGINS=1"}
	err := capped.Run(ctx, command, timeout)
	unknown := unknownKindsIn(stderr.kept.String())
	keepHelmError(&stderr.kept)
	switch _, exited := errors.AsType[*exec.ExitError](err); {
	case stdout.overflowed:
		return "", fault.TooLarge.Errorf("the chart renders more than %d MiB", MaxBytes>>20)
	case exited && len(unknown) > 0:
		return "", fault.Invalid.Wrap(unknown)
	case strings.Contains(stderr.kept.String(), "unknown flag: --skip-schema-validation"):
		return "", fault.Unavailable.Errorf("version 3.16 or later is needed")
	case exited:
		message, _, _ := strings.Cut(stderr.kept.String(), "\n\nUse --debug")
		return "", fault.Invalid.Errorf("%s", cmp.Or(redactHelm(message, helmSecrets(dir)), err.Error()))
	}
	return stdout.kept.String(), err
}

// keepHelmError cuts Helm's log down to the beginning of its error. The warnings before that may quote values.
func keepHelmError(log *bytes.Buffer) {
	log.Next(bytes.Index(log.Bytes(), []byte("\nError: ")) + 1)
	log.Truncate(min(log.Len(), maxHelmError))
}

// A boundedBuffer keeps the beginning of what is written to it.
type boundedBuffer struct {
	kept       bytes.Buffer
	limit      int
	overflowed bool
}

func (b *boundedBuffer) Write(data []byte) (int, error) {
	room := b.limit - b.kept.Len()
	b.overflowed = b.overflowed || len(data) > room
	b.kept.Write(data[:min(len(data), room)])
	return len(data), nil
}

// templateHeader starts each template's output. The first folder is the chart's name.
var templateHeader = lazy.Regexp(`(?m)^---\n# Source: (?:[^/\n]+/)?(.+)\n`)

// renderedObjects gives each object its template as origin. It gives no line, since rendering moves them.
func (c *chartCopy) renderedObjects(rendered string, tokens *tokens) ([]plan.Object, error) {
	var objects []plan.Object
	headers := templateHeader().FindAllStringSubmatchIndex(rendered, -1)
	for i, header := range headers {
		end := len(rendered)
		if i+1 < len(headers) {
			end = headers[i+1][0]
		}
		template := path.Join(c.root, rendered[header[2]:header[3]])
		docs, err := c.parser.Objects(template+" (rendered)", []byte(rendered[header[1]:end]))
		if err != nil {
			return nil, err
		}
		for _, doc := range docs {
			tokens.showInSecret(doc.Object().Object)
			objects = append(objects, plan.Object{Content: doc.Object().Object, Origin: plan.Origin{File: template}, Chart: c.root})
		}
	}
	return objects, nil
}
