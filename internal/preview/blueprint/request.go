package blueprint

import (
	"cmp"
	"errors"
	"maps"
	"path"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"postern.dev/postern/internal/document/lazy"
	"postern.dev/postern/internal/fault"
	"postern.dev/postern/internal/naming"
	"postern.dev/postern/plan"
)

// Limits on a request.
const (
	MaxVars        = 100
	MaxVarBytes    = 4096
	maxNameBytes   = 255
	shortSHALength = 7
	// An ID leaves room for "pr-" and its hash in a namespace's 63 characters.
	maxIDStem = 53
)

var (
	repoPattern = lazy.Regexp(`^[\w.-]*\w[\w.-]*(/[\w.-]*\w[\w.-]*)+$`)
	shaPattern  = lazy.Regexp(`^\w[\w.-]{0,127}$`)
	varPattern  = lazy.Regexp(`^[A-Za-z_][\w.-]{0,62}$`)

	// derived are the variables that a request cannot set: names and hosts are made of them.
	derived = []string{"branch", "branchSlug", "id", "key", "namespace", "pr", "repo", "repoName", "sha", "shortSha"}
)

// A Request says which environment is wanted, and at which commit.
type Request struct {
	Blueprint string
	Repo      string
	PR        int
	// Key stands in for Repo and PR.
	Key         string
	SHA, Branch string
	Vars        map[string]string
	// DependsOn names pull requests, as OWNER/NAME#NUMBER. Links has the addresses that were found, by the link's name.
	DependsOn []string
	Links     map[string]Address
	Commits   CommitRule
}

// A CommitRule says which commits a request for a pull request may name. A fork's always needs approval too.
type CommitRule int

// The rules.
const (
	AnyCommit CommitRule = iota
	// NewestCommit allows only the newest, if the blueprint's filters take the pull request.
	NewestCommit
	// CheckedCommits allows the pull request's own, once the blueprint's check has passed on them.
	CheckedCommits
)

// IsBuiltIn reports whether a variable is one that no request can set.
func IsBuiltIn(name string) bool { return slices.Contains(derived, name) }

// Validate reports everything that is wrong with the request.
func (r Request) Validate() error {
	var p fault.Problems
	p.Require(r.Key != "" || r.Repo != "" && r.PR != 0, "an environment needs a repo and a pr, or a key")
	p.Require(r.Key == "" || r.PR == 0, "give a pr or a key, not both")
	p.Require(r.PR >= 0, "pr: must be a positive number")
	p.Require(r.Repo == "" || isRepo(r.Repo), "repo: %.80q is not OWNER/NAME", r.Repo)
	p.Require(r.SHA == "" || shaPattern().MatchString(r.SHA), "sha: %.80q is not a commit", r.SHA)
	p.Require(isOneLine(r.Key), "key: must be one line of at most %d bytes", maxNameBytes)
	p.Require(isOneLine(r.Branch), "branch: must be one line of at most %d bytes", maxNameBytes)
	// A branch is part of the path of GitHub's archive, where .. would lead to another repository's.
	p.Require(!slices.Contains(strings.Split(r.Branch, "/"), ".."), "branch: %.80q is not a branch's name", r.Branch)
	checkVars(&p, r.Vars)
	checkDependsOn(&p, r.DependsOn)
	return fault.Invalid.Wrap(errors.Join(p...))
}

func isRepo(text string) bool { return len(text) <= maxNameBytes && repoPattern().MatchString(text) }

func isOneLine(text string) bool {
	return len(text) <= maxNameBytes && !strings.ContainsFunc(text, unicode.IsControl)
}

func checkVars(p *fault.Problems, vars map[string]string) {
	if len(vars) > MaxVars {
		p.Addf("vars: more than %d", MaxVars)
		return
	}
	for _, name := range slices.Sorted(maps.Keys(vars)) {
		p.Require(varPattern().MatchString(name), "vars: %.80q is not a name of letters, digits, '_', '.' and '-'", name)
		p.Require(!slices.Contains(derived, name), "vars: %s is a built-in variable", name)
		p.Require(len(vars[name]) <= MaxVarBytes, "vars: %.80s is longer than %d bytes", name, MaxVarBytes)
	}
}

// identity is what tells environments apart. Forges ignore a repository's case.
func (r Request) identity() []string {
	if r.Key != "" {
		return []string{r.Blueprint, r.Key}
	}
	return []string{r.Blueprint, strings.ToLower(r.Repo), strconv.Itoa(r.PR)}
}

// ID names the environment, as in shop-12-5f3a9c.
func (r Request) ID() string {
	stem, number := naming.Slug(r.Key), ""
	if r.Key == "" {
		stem, number = naming.Slug(path.Base(r.Repo)), "-"+strconv.Itoa(r.PR)
	}
	return naming.UniqueSlug(stem[:min(len(stem), maxIDStem-len(number))]+number, r.identity()...)
}

// variables leaves out a built-in variable that the request gives no value, so that using it is an error.
func (b Blueprint) variables(r Request) plan.Variables {
	values := map[string]string{"id": r.ID()}
	maps.Copy(values, b.Vars)
	maps.Copy(values, b.linkVariables(r))
	maps.Copy(values, r.Vars)
	for name, value := range map[string]string{"repo": cmp.Or(r.Repo, b.Repo), "key": r.Key, "sha": r.SHA, "branch": r.Branch} {
		if value != "" {
			values[name] = value
		}
	}
	if r.PR != 0 {
		values["pr"] = strconv.Itoa(r.PR)
	}
	Derive(values)
	defaults := map[string]string{}
	if r.Blueprint != "" {
		defaults["blueprint"] = r.Blueprint
	}
	return plan.Variables{Values: values, Defaults: defaults, Bare: b.BareVariables}
}

// Derive adds the variables that follow from repo, sha and branch, where they are not set.
func Derive(values map[string]string) {
	if repo := values["repo"]; repo != "" {
		values["repoName"] = cmp.Or(values["repoName"], path.Base(repo))
	}
	if sha := values["sha"]; sha != "" {
		values["shortSha"] = cmp.Or(values["shortSha"], sha[:min(len(sha), shortSHALength)])
	}
	if branch := values["branch"]; branch != "" {
		values["branchSlug"] = cmp.Or(values["branchSlug"], naming.Slug(branch), naming.UniqueSlug("branch", branch))
	}
}

// NamespaceFor names a new environment's namespace. It ends in the hash of the
// identity, so no template can make two environments share one.
func (b Blueprint) NamespaceFor(r Request) (string, error) {
	text, err := b.variables(r).Text(cmp.Or(b.Namespace, "pr-{{ postern.id }}"))
	if err != nil {
		return "", fault.Invalid.Errorf("the blueprint's namespace: %w", err)
	}
	// Policies often exempt kube-*, and a branch's author may choose how the name starts.
	if strings.HasPrefix(naming.Slug(text)+"-", "kube-") {
		text = "pr-" + text
	}
	return naming.UniqueSlug(text, r.identity()...), nil
}

// Variables gives every variable of an environment in a namespace.
func (b Blueprint) Variables(r Request, namespace string) (plan.Variables, error) {
	variables := b.variables(r)
	variables.Values["namespace"] = namespace
	if host, err := variables.Host(b.URL.Host); err == nil && host != "" { // the plan reports a bad template
		variables.Defaults["host"], variables.Defaults["url"] = host, b.URL.at(host)
	}
	if _, given := r.Vars["image"]; b.Image != "" && !given {
		image, err := variables.Text(b.Image)
		if err != nil {
			return plan.Variables{}, fault.Invalid.Errorf("the blueprint's image: %w", err)
		}
		variables.Values["image"] = image
	}
	return variables, nil
}
