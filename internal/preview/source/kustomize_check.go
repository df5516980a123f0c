package source

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"slices"
	"strings"

	"sigs.k8s.io/kustomize/api/types"

	"postern.dev/postern/internal/document"
	"postern.dev/postern/internal/document/lazy"
	"postern.dev/postern/internal/fault"
)

// remote matches every reference that Kustomize would download or hand to git.
// It does so without asking its file system, so they must be caught beforehand.
var remote = lazy.Regexp(`(?i)^([a-z][a-z0-9+.-]*:(//|:)|https?:|github\.com[/:]|[a-z][a-z0-9-]*@)`)

// A kustomizationCheck looks at everything that one kustomization refers to.
type kustomizationCheck struct {
	view     *kustomizeView
	doc      document.Document
	problems []error
}

// checkKustomization returns the kustomization as it was understood, so that
// Kustomize cannot read into it anything that was not checked.
func (v *kustomizeView) checkKustomization(name string, data []byte) ([]byte, error) {
	text, err := document.Text(name, data)
	if err != nil {
		return nil, err
	}
	text = v.tokens.hide(text)
	docs, err := v.from.parser().Parse(name, text)
	if err != nil {
		return nil, err
	}
	if len(docs) != 1 {
		return nil, fault.Invalid.Errorf("%s: a kustomization is one document, not %d", name, len(docs))
	}
	var k types.Kustomization
	if err := k.Unmarshal(text); err != nil {
		return nil, docs[0].Errorf("%w", err)
	}
	markFlowPatches(k.Patches)
	c := kustomizationCheck{view: v, doc: docs[0]}
	c.refuseFeatures(&k)
	c.checkResources(&k)
	c.checkGenerators(&k)
	c.inlineBuiltins("generators", k.Generators)
	c.inlineBuiltins("transformers", k.Transformers)
	c.inlineBuiltins("validators", k.Validators)
	if err := cmp.Or(v.checkCount(), errors.Join(c.problems...)); err != nil {
		return nil, err
	}
	k.FixKustomization()
	if path.Dir(name) == v.root && !slices.Contains(k.BuildMetadata, types.OriginAnnotations) {
		k.BuildMetadata = append(k.BuildMetadata, types.OriginAnnotations)
	}
	return json.Marshal(k)
}

func (c *kustomizationCheck) refuse(field, format string, args ...any) {
	c.problems = append(c.problems, fault.Invalid.Errorf("%s:%d: %s: %s",
		c.doc.File, c.doc.LineOfField(field), field, c.view.tokens.show(fmt.Sprintf(format, args...))))
}

func (c *kustomizationCheck) refuseFeatures(k *types.Kustomization) {
	if len(k.HelmCharts)+len(k.HelmChartInflationGenerator) > 0 {
		c.refuse("helmCharts", "Kustomize's Helm plugin is refused; give the chart's folder as a source instead")
	}
	if len(k.OpenAPI) > 0 {
		c.refuse("openapi", "a schema of its own is refused")
	}
}

//nolint:staticcheck // Users still write the deprecated fields.
func (c *kustomizationCheck) checkResources(k *types.Kustomization) {
	parseAll := func(list string, references []string) (documents int) {
		for i, reference := range references {
			documents += len(c.parse(fmt.Sprintf("%s[%d]", list, i), reference))
		}
		return documents
	}
	c.view.objects += parseAll("resources", k.Resources) + parseAll("bases", k.Bases)
	parseAll("components", k.Components)
	parseAll("configurations", k.Configurations)
	for i, reference := range k.Crds {
		field := fmt.Sprintf("crds[%d]", i)
		// Kustomize follows a circle of references until the process dies.
		if slices.ContainsFunc(c.parse(field, reference), func(doc document.Document) bool { return hasKey(doc.Value, "$ref") }) {
			c.refuse(field, "definitions that use $ref are refused; list the fields under configurations instead")
		}
	}
	for i, patch := range k.Patches {
		c.checkPatch(fmt.Sprintf("patches[%d]", i), patch)
	}
	for i, patch := range k.PatchesJson6902 {
		c.checkPatch(fmt.Sprintf("patchesJson6902[%d]", i), patch)
	}
	for i, entry := range k.PatchesStrategicMerge {
		patch := types.Patch{Path: string(entry)}
		if isInline(patch.Path) {
			patch = types.Patch{Patch: string(entry)}
		}
		c.checkPatch(fmt.Sprintf("patchesStrategicMerge[%d]", i), patch)
	}
	for i, replacement := range k.Replacements {
		if replacement.Path != "" {
			c.parse(fmt.Sprintf("replacements[%d]", i), replacement.Path)
		}
	}
}

func hasKey(value any, wanted string) bool {
	switch value := value.(type) {
	case map[string]any:
		for key, child := range value {
			if strings.EqualFold(key, wanted) || hasKey(child, wanted) {
				return true
			}
		}
	case []any:
		return slices.ContainsFunc(value, func(child any) bool { return hasKey(child, wanted) })
	}
	return false
}

// markFlowPatches lets a patch be YAML on one line, such as [{op: remove, path: /a}]. Kustomize takes any "[" for JSON.
func markFlowPatches(patches []types.Patch) {
	for i, patch := range patches {
		if strings.HasPrefix(strings.TrimSpace(patch.Patch), "[") && !json.Valid([]byte(patch.Patch)) {
			patches[i].Patch = "---\n" + patch.Patch
		}
	}
}

func isInline(entry string) bool {
	return strings.ContainsAny(entry, "\n{") && !remote().MatchString(entry)
}

func (c *kustomizationCheck) checkPatch(field string, patch types.Patch) {
	if patch.Path != "" {
		c.parse(field, patch.Path)
	}
	c.parseInline(field, patch.Patch)
}

func (c *kustomizationCheck) checkGenerators(k *types.Kustomization) {
	c.view.objects += len(k.ConfigMapGenerator) + len(k.SecretGenerator)
	for i, generator := range k.ConfigMapGenerator {
		c.checkData(fmt.Sprintf("configMapGenerator[%d]", i), generator.KvPairSources)
	}
	for i, generator := range k.SecretGenerator {
		c.checkData(fmt.Sprintf("secretGenerator[%d]", i), generator.KvPairSources)
		c.noteSecrets(generator.KvPairSources)
	}
}

func (c *kustomizationCheck) checkData(field string, data types.KvPairSources) {
	for i, entry := range data.FileSources {
		if _, file, keyed := strings.Cut(entry, "="); keyed {
			entry = file
		}
		if !strings.Contains(entry, ":") && !path.IsAbs(entry) {
			entry = "./" + entry // Data never goes to git, so logo@2x.png is no address.
		}
		if name, ok := c.locate(fmt.Sprintf("%s.files[%d]", field, i), entry); ok {
			c.view.verbatim[name] = true
		}
	}
	for _, entry := range append(slices.Clone(data.EnvSources), data.EnvSource) {
		if entry != "" {
			c.locate(field+".envs", entry)
		}
	}
	// Kustomize's own error would quote the literals.
	for i, literal := range data.LiteralSources {
		if strings.Index(literal, "=") < 1 {
			c.refuse(fmt.Sprintf("%s.literals[%d]", field, i), "must be KEY=VALUE")
		}
	}
}

// locate resolves a reference, which must be to one of the files.
func (c *kustomizationCheck) locate(field, reference string) (name string, ok bool) {
	name = path.Join(path.Dir(c.doc.File), reference)
	switch {
	case remote().MatchString(reference):
		c.refuse(field, "remote bases and files are refused; copy it into the repository")
	case path.IsAbs(reference), !fs.ValidPath(name):
		c.refuse(field, "%q is outside the repository", path.Clean(reference))
	case c.view.from.typeOf(highestFolder(path.Dir(c.doc.File), reference)) == missing, c.view.from.typeOf(name) == missing:
		c.refuse(field, "%q: no such file or folder", path.Clean(reference))
	default:
		return name, true
	}
	return "", false
}

// highestFolder is the top of a reference's way through the tree. An upload must
// start no lower, or ../../apps/base would leave it on the way.
func highestFolder(folder, reference string) string {
	for segment := range strings.SplitSeq(path.Clean(reference), "/") {
		if segment == ".." {
			folder = path.Dir(folder)
		}
	}
	return folder
}

// parse reads a file ahead of Kustomize, whose parser has no limits and whose errors have no lines.
// Kustomize expands a file's aliases each time that it is included, so each time counts.
func (c *kustomizationCheck) parse(field, reference string) []document.Document {
	name, ok := c.locate(field, reference)
	if !ok || c.view.from.typeOf(name) == folder {
		return nil
	}
	data, err := c.view.from.read(name)
	var docs []document.Document
	if err == nil {
		docs, err = c.view.from.parser().Parse(name, data)
	}
	if err != nil {
		c.problems = append(c.problems, err)
	}
	c.view.documents[name] = document.Flatten(docs)
	return c.view.documents[name]
}

func (c *kustomizationCheck) parseInline(field, text string) []document.Document {
	c.view.inline = append(c.view.inline, text)
	docs, err := c.view.from.parser().Parse("inline", []byte(text))
	if err != nil {
		c.refuse(field, "%v", err)
	}
	c.view.secrets.addDocuments(docs)
	return document.Flatten(docs)
}

// inlineBuiltins accepts the configurations of Kustomize's own generators and
// transformers, and replaces each entry by what was checked.
func (c *kustomizationCheck) inlineBuiltins(list string, entries []string) {
	for i, entry := range entries {
		field, before := fmt.Sprintf("%s[%d]", list, i), len(c.problems)
		var docs []document.Document
		if isInline(entry) {
			docs = c.parseInline(field, entry)
		} else {
			docs = c.parse(field, entry)
		}
		if len(docs) == 0 && len(c.problems) == before {
			c.refuse(field, "must be a file that configures one of Kustomize's built-in plugins")
		}
		var checked []string
		for _, doc := range docs {
			if object := doc.Object(); object.GetAPIVersion() != "builtin" || strings.HasPrefix(object.GetKind(), "Helm") {
				c.refuse(field, "the plugin %s is refused; only built-in generators and transformers run", object.GetKind())
			}
			if list == "generators" {
				c.noteGenerator(doc)
			}
			c.checkBuiltin(field, "", doc.Value)
			encoded, err := json.Marshal(doc.Value)
			if err != nil {
				c.refuse(field, "%v", err)
			}
			checked = append(checked, string(c.view.tokens.hide(encoded)))
		}
		entries[i] = strings.Join(checked, "\n---\n")
		c.view.inline = append(c.view.inline, entries[i])
	}
}

// checkBuiltin finds a configuration's files and patches by their keys, whose case Kustomize ignores.
func (c *kustomizationCheck) checkBuiltin(field, key string, value any) {
	is := func(names ...string) bool {
		return slices.ContainsFunc(names, func(name string) bool { return strings.EqualFold(name, key) })
	}
	switch value := value.(type) {
	case map[string]any:
		for key, child := range value {
			if !strings.EqualFold(key, "fieldSpecs") { // Their paths are fields, not files.
				c.checkBuiltin(field, key, child)
			}
		}
	case []any:
		for _, child := range value {
			c.checkBuiltin(field, key, child)
		}
	case string:
		switch {
		case value == "":
		case is("files"):
			c.checkData(field, types.KvPairSources{FileSources: []string{value}})
		case is("literals"):
			c.checkData(field, types.KvPairSources{LiteralSources: []string{value}})
		case is("env", "envs"):
			c.locate(field, value)
		case is("patch", "patches", "jsonOp"), is("paths") && isInline(value):
			c.parseInline(field, value)
		case is("path", "paths", "targetFilePath") && c.namesFile(value):
			c.parse(field, value)
		}
	}
}

// namesFile tells a reference to a file from the path of a field, which plugins put under the same keys.
func (c *kustomizationCheck) namesFile(value string) bool {
	return remote().MatchString(value) || c.view.from.typeOf(path.Join(path.Dir(c.doc.File), value)) != missing || path.IsAbs(value)
}
