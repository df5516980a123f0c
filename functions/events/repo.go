package events

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"postern.dev/postern/internal/preview/blueprint"
	"postern.dev/postern/internal/preview/forge"
)

// A repoKey identifies a repo. The name is in lower case, since forges ignore its case.
type repoKey struct {
	Forge string `json:"forge"`
	Name  string `json:"name"`
}

func keyOf(forge, name string) repoKey { return repoKey{Forge: forge, Name: strings.ToLower(name)} }

func (k repoKey) String() string { return k.Forge + ":" + k.Name }

func (k repoKey) recordKey(number int) string { return fmt.Sprintf("%s#%d", k, number) }

// A repo is a repository on a forge, with the blueprints that deploy its pull requests.
type repo struct {
	key            repoKey
	name           string
	forge          *forge.Client
	blueprints     []namedBlueprint
	blueprintsHash string
}

// A namedBlueprint embeds the blueprint, since the stored hash is of this flat JSON.
type namedBlueprint struct {
	Name string
	blueprint.Blueprint
}

func (b namedBlueprint) environmentID(number int) string {
	return blueprint.Request{Blueprint: b.Name, Repo: b.Repo, PR: number}.ID()
}

func (b namedBlueprint) skipReason(pull forge.PullRequest) string {
	return b.PullRequests.SkipReason(pull.BaseBranch, pull.Labels, pull.Draft)
}

func reposOf(blueprints map[string]blueprint.Blueprint, forges map[string]*forge.Client) map[repoKey]*repo {
	repos := map[repoKey]*repo{}
	for _, name := range slices.Sorted(maps.Keys(blueprints)) {
		b := blueprints[name]
		if b.Forge == "" {
			continue
		}
		key := keyOf(b.Forge, b.Repo)
		if repos[key] == nil {
			repos[key] = &repo{key: key, name: b.Repo, forge: forges[b.Forge]}
		}
		r := repos[key]
		r.blueprints = append(r.blueprints, namedBlueprint{Name: name, Blueprint: b})
		r.blueprintsHash = hash(r.blueprints)
	}
	return repos
}

func (r *repo) waitsFor(check string) bool {
	return check != "" && slices.ContainsFunc(r.blueprints, func(b namedBlueprint) bool { return b.PullRequests.WaitForCheck == check })
}

// mayDeploy reports whether a pull request is open and passes some blueprint's filters. It does not look at the changed paths.
func (r *repo) mayDeploy(pull forge.PullRequest) bool {
	return !pull.Closed && slices.ContainsFunc(r.blueprints, func(b namedBlueprint) bool { return b.skipReason(pull) == "" })
}
