package preview

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"postern.dev/postern/internal/fault"
	"postern.dev/postern/internal/preview/blueprint"
	"postern.dev/postern/internal/preview/source"
	"postern.dev/postern/plan"
)

// A Request asks for an environment at one commit.
type Request struct {
	Blueprint string `json:"blueprint,omitempty" doc:"A configured blueprint. Its repository gives the manifests, unless files are sent"`
	source.Upload
	Repo   string            `json:"repo,omitempty" doc:"OWNER/NAME; unless set, the blueprint's"`
	PR     int               `json:"pr,omitempty" doc:"The pull request's number"`
	Key    string            `json:"key,omitempty" doc:"Stands in for repo and pr"`
	SHA    string            `json:"sha,omitempty"`
	Branch string            `json:"branch,omitempty"`
	Vars   map[string]string `json:"vars,omitempty" doc:"More variables for the manifests"`
	TTL    string            `json:"ttl,omitempty" doc:"How long it lives from now, such as 36h; unless set, the blueprint's ttl"`

	DependsOn []string `json:"dependsOn,omitempty" doc:"Pull requests for the blueprint's links to lead to, each as OWNER/NAME#NUMBER"`

	Fork             bool `json:"fork,omitempty" doc:"The commit comes from a fork, so it gets no copied Secrets"`
	UpdateSingletons bool `json:"updateSingletons,omitempty" doc:"Change a singleton, or another blueprint's definition, whose spec differs, instead of refusing"`
	DryRun           bool `json:"dryRun,omitempty" doc:"Say what would be written, and write nothing"`
}

func (r Request) hasFiles() bool { return !r.IsZero() }

// Match finds the request's blueprint, and checks the fields that identify the environment.
func (r Request) Match(blueprints map[string]blueprint.Blueprint) (blueprint.Blueprint, blueprint.Request, error) {
	bp, err := findBlueprint(blueprints, r.Blueprint)
	if err != nil {
		return bp, blueprint.Request{}, err
	}
	if r.Repo != "" && bp.Repo != "" && !strings.EqualFold(r.Repo, bp.Repo) {
		return bp, blueprint.Request{}, fault.Invalid.Errorf("blueprint %s is for %s, not %.80q", r.Blueprint, bp.Repo, r.Repo)
	}
	identity := blueprint.Request{
		Blueprint: r.Blueprint, Repo: cmp.Or(bp.Repo, r.Repo), PR: r.PR, Key: r.Key, SHA: r.SHA, Branch: r.Branch, Vars: r.Vars,
		DependsOn: r.DependsOn,
	}
	return bp, identity, identity.Validate()
}

func findBlueprint(blueprints map[string]blueprint.Blueprint, name string) (blueprint.Blueprint, error) {
	bp, found := blueprints[name]
	if found || name == "" {
		return bp, nil
	}
	known := slices.DeleteFunc(slices.Sorted(maps.Keys(blueprints)), func(other string) bool { return other == "" })
	return bp, fault.Invalid.Errorf("there is no blueprint %.80q; the configuration has: %s", name, cmp.Or(strings.Join(known, ", "), "none"))
}

// ParseTTL reads a positive duration, and gives zero for "".
func ParseTTL(text string) (time.Duration, error) {
	ttl, err := time.ParseDuration(cmp.Or(text, "0"))
	if err != nil || (text != "" && ttl <= 0) {
		return 0, fault.Invalid.Errorf("ttl: %.40q is not a duration above zero, such as 90m or 72h", text)
	}
	return ttl, nil
}

// A checkedRequest is a valid request with its blueprint.
type checkedRequest struct {
	sent      Request
	identity  blueprint.Request
	blueprint blueprint.Blueprint
	lifetime  time.Duration
	// command is what asked for this plan, if a provision did not.
	command Command
	// relinks is the record whose push an [ActionLink] repeats.
	relinks envRecord
	// fetched is the blueprint's repository, for a request that carries no files.
	fetched *source.Tree
}

func (p *planner) checkRequest(request Request) (*checkedRequest, error) {
	bp, identity, err := request.Match(p.blueprints())
	switch {
	case err != nil:
		return nil, err
	case !request.hasFiles() && request.Blueprint == "":
		return nil, fault.Invalid.Errorf("a request must name a blueprint or carry files")
	case request.hasFiles() && bp.Helm.IsPublished() && len(bp.Helm.ValuesFiles) == 0:
		return nil, fault.Invalid.Errorf("blueprint %s deploys a published chart, so it has no use for files", request.Blueprint)
	case !request.hasFiles() && bp.NeedsFiles() && (bp.Forge == "" || p.fetcher == nil):
		return nil, fault.Invalid.Errorf(
			"blueprint %s names no forge to fetch its manifests from, so the request must carry files", request.Blueprint)
	}

	ttl, err := ParseTTL(request.TTL)
	if err != nil {
		return nil, err
	}
	lifetime, err := bp.Lifetime(ttl)
	return &checkedRequest{sent: request, identity: identity, blueprint: bp, lifetime: lifetime}, err
}

// identifies reports whether a stored environment is the one that is asked for. Ids end in a short hash, so two can collide.
func (r *checkedRequest) identifies(env storedEnv) bool {
	id := r.identity
	return env.Blueprint == id.Blueprint && env.Key == id.Key && env.PR == id.PR && (id.Key != "" || strings.EqualFold(env.Repo, id.Repo))
}

// fetch gets the blueprint's files, unless the request carries its own.
func (r *checkedRequest) fetch(ctx context.Context, fetcher Fetcher) error {
	if r.sent.hasFiles() || r.blueprint.Forge == "" || fetcher == nil {
		return nil
	}
	checkout, err := fetcher.Fetch(ctx, r.blueprint, r.identity)
	if err != nil {
		return err
	}
	r.fetched = checkout.Tree
	r.sent.Fork = r.sent.Fork || checkout.Fork
	r.identity.SHA = cmp.Or(r.sent.SHA, checkout.SHA)
	r.identity.Branch = cmp.Or(r.sent.Branch, checkout.Branch)
	if len(r.sent.DependsOn) == 0 {
		r.identity.DependsOn = checkout.DependsOn
	}
	return r.identity.Validate()
}

func (r *checkedRequest) manifests(ctx context.Context, options source.Options) ([]plan.Object, error) {
	if r.fetched == nil {
		return r.sent.Load(ctx, options)
	}
	objects, err := r.fetched.Load(ctx, []string{cmp.Or(r.blueprint.Path, ".")}, options)
	if err != nil && strings.Contains(err.Error(), "no such file") { // Kustomize's and Helm's errors arrive as text
		err = fmt.Errorf("%w\nthe forge's archive leaves out submodules, and what .gitattributes marks export-ignore", err)
	}
	return objects, err
}

// configError classifies an error in Postern's own configuration. A fetched commit is not to blame for it, so it becomes
// Unavailable and the commit is tried again. A caller who sent files gets the error as it is.
func (r *checkedRequest) configError(err error) error {
	if r.fetched == nil {
		return err
	}
	return fault.Unavailable.Wrap(err)
}
