package preview

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"postern.dev/postern/internal/fault"
	"postern.dev/postern/internal/preview/blueprint"
	"postern.dev/postern/internal/preview/source"
	"postern.dev/postern/kubeclient"
	"postern.dev/postern/plan"
)

// A Request asks for an environment at one commit.
type Request struct {
	Blueprint string `json:"blueprint,omitempty" doc:"A blueprint of the configuration. Its repository gives the manifests, unless files are sent"`
	source.Upload
	Repo   string            `json:"repo,omitempty" doc:"OWNER/NAME; unless set, the blueprint's"`
	PR     int               `json:"pr,omitempty" doc:"The pull request's number"`
	Key    string            `json:"key,omitempty" doc:"Stands in for repo and pr"`
	SHA    string            `json:"sha,omitempty"`
	Branch string            `json:"branch,omitempty"`
	Vars   map[string]string `json:"vars,omitempty" doc:"More variables for the manifests"`
	TTL    string            `json:"ttl,omitempty" doc:"How long it lives from now, such as 36h; unless set, the blueprint's ttl"`

	Fork             bool `json:"fork,omitempty" doc:"The commit is a stranger's, so it gets no copied Secrets"`
	UpdateSingletons bool `json:"updateSingletons,omitempty" doc:"Change a shared singleton whose spec differs, instead of refusing"`
	DryRun           bool `json:"dryRun,omitempty" doc:"Say what would be written, and write nothing"`
}

// An order is a request that has been checked and matched with its blueprint.
type order struct {
	Request
	identity blueprint.Request
	recipe   blueprint.Blueprint
	lifetime time.Duration
	// tree is the blueprint's repository, for a request that carries no files.
	tree *source.Tree
}

// Match finds the request's blueprint, and checks who the environment is for.
func (r Request) Match(blueprints map[string]blueprint.Blueprint) (blueprint.Blueprint, blueprint.Request, error) {
	recipe, err := findBlueprint(blueprints, r.Blueprint)
	if err != nil {
		return recipe, blueprint.Request{}, err
	}
	if r.Repo != "" && recipe.Repo != "" && !strings.EqualFold(r.Repo, recipe.Repo) {
		return recipe, blueprint.Request{}, fault.Invalid.Errorf("blueprint %s is for %s, not %.80q", r.Blueprint, recipe.Repo, r.Repo)
	}
	identity := blueprint.Request{
		Blueprint: r.Blueprint, Repo: cmp.Or(recipe.Repo, r.Repo), PR: r.PR, Key: r.Key, SHA: r.SHA, Branch: r.Branch, Vars: r.Vars,
	}
	return recipe, identity, identity.Validate()
}

func (m *Manager) accept(request Request) (*order, error) {
	recipe, identity, err := request.Match(m.options.Blueprints)
	if err != nil {
		return nil, err
	}
	o := &order{Request: request, recipe: recipe, identity: identity}
	switch {
	case !request.IsZero():
	case request.Blueprint == "":
		return nil, fault.Invalid.Errorf("a request must name a blueprint or carry files")
	case recipe.Forge == "" || m.options.Fetcher == nil:
		return nil, fault.Invalid.Errorf("blueprint %s names no forge to fetch its manifests from, so the request must carry files", request.Blueprint)
	}
	ttl, err := ParseTTL(request.TTL)
	if err == nil {
		o.lifetime, err = recipe.Lifetime(ttl)
	}
	return o, err
}

// ParseTTL reads a positive duration, and gives zero for "".
func ParseTTL(text string) (time.Duration, error) {
	ttl, err := time.ParseDuration(cmp.Or(text, "0"))
	if err != nil || (text != "" && ttl <= 0) {
		return 0, fault.Invalid.Errorf("ttl: %.40q is not a duration above zero, such as 90m or 72h", text)
	}
	return ttl, nil
}

func findBlueprint(blueprints map[string]blueprint.Blueprint, name string) (blueprint.Blueprint, error) {
	recipe, found := blueprints[name]
	if found || name == "" {
		return recipe, nil
	}
	known := slices.DeleteFunc(slices.Sorted(maps.Keys(blueprints)), func(other string) bool { return other == "" })
	return recipe, fault.Invalid.Errorf("there is no blueprint %.80q; the configuration has: %s", name, cmp.Or(strings.Join(known, ", "), "none"))
}

// fetch gets the blueprint's files, unless the request has its own.
func (m *Manager) fetch(ctx context.Context, o *order) error {
	if !o.IsZero() {
		return nil
	}
	checkout, err := m.options.Fetcher.Fetch(ctx, o.recipe, o.identity)
	if err != nil {
		return err
	}
	o.tree, o.Fork = checkout.Tree, o.Fork || checkout.Fork
	o.identity.SHA, o.identity.Branch = cmp.Or(o.SHA, checkout.SHA), cmp.Or(o.Branch, checkout.Branch)
	return o.identity.Validate()
}

// planFor reads an order's manifests and plans them for a namespace.
func (m *Manager) planFor(ctx context.Context, o *order, at site, namespace string) (*plan.Plan, plan.Variables, error) {
	variables, err := o.recipe.Variables(o.identity, namespace)
	if err != nil {
		return nil, variables, err
	}
	objects, err := o.load(ctx, o.recipe.SourceOptions(variables))
	if err != nil {
		return nil, variables, err
	}
	options := o.recipe.PlanOptions(variables)
	maps.Copy(options.Labels, at.owner.Labels)
	options.Scope, options.SharedNamespace = scopeIn(ctx, at.client), m.options.Module.RegistryNamespace()
	if len(o.recipe.Shared) > 0 {
		if options.Shared, err = source.Read(ctx, o.recipe.Shared, nil, source.Options{}); err != nil {
			return nil, variables, o.blameOperator(err)
		}
	}
	planned, err := plan.New(objects, options)
	if err != nil && len(options.Shared) > 0 && isSharedAtFault(options) {
		err = o.blameOperator(err)
	}
	return planned, variables, err
}

// isSharedAtFault reports whether the shared objects would fail any environment's plan.
func isSharedAtFault(options plan.Options) bool {
	anything := plan.Object{Content: map[string]any{"apiVersion": "v1", "kind": "ConfigMap", "metadata": map[string]any{"name": "any"}}}
	_, err := plan.New([]plan.Object{anything}, plan.Options{
		Namespace: options.Namespace, Scope: options.Scope, Shared: options.Shared, SharedNamespace: options.SharedNamespace,
	})
	return err != nil
}

// blameOperator marks a fault in the configuration as no verdict on a fetched
// commit, which is then tried again. Who sends files gets it as bad input.
func (o *order) blameOperator(err error) error {
	if o.tree == nil {
		return err
	}
	return fault.Unavailable.Wrap(err)
}

func (o *order) load(ctx context.Context, options source.Options) ([]plan.Object, error) {
	if o.tree == nil {
		return o.Load(ctx, options)
	}
	return o.tree.Load(ctx, []string{cmp.Or(o.recipe.Path, ".")}, options)
}

func scopeIn(ctx context.Context, client *kubeclient.Client) func(schema.GroupVersionKind) (plan.Scope, error) {
	return func(kind schema.GroupVersionKind) (plan.Scope, error) {
		resource, err := client.Resolve(ctx, kind)
		switch {
		case kubeclient.IsUnknownKind(err):
			return plan.UnknownKind, nil
		case err != nil:
			return plan.UnknownKind, err
		case resource.Namespaced:
			return plan.Namespaced, nil
		}
		return plan.ClusterScoped, nil
	}
}
