package caller

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"postern.dev/postern/internal/fault"
)

// A Role is what a caller may do. Each includes the ones before it.
type Role string

// The roles.
const (
	Viewer    Role = "viewer"
	Developer Role = "developer"
	Admin     Role = "admin"
)

// Roles are in order, from the least.
var Roles = []Role{Viewer, Developer, Admin}

// includes takes a needed role that is unknown, or unset, for the highest.
func (r Role) includes(needed Role) bool {
	rank := slices.Index(Roles, needed)
	return r == Admin || rank >= 0 && slices.Index(Roles, r) >= rank
}

// A Right is a role in some repositories. An admin's covers everything.
type Right struct {
	Role Role
	// Repos are names, or prefixes that end in a star.
	Repos []string
}

// Covers reports whether the right holds in a repository. Forges ignore a repository's case.
func (r Right) Covers(repo string) bool {
	if r.Role == Admin {
		return true
	}
	repo = strings.ToLower(repo)
	return repo != "" && slices.ContainsFunc(r.Repos, func(pattern string) bool {
		prefix, open := strings.CutSuffix(strings.ToLower(pattern), "*")
		return repo == prefix || open && strings.HasPrefix(repo, prefix)
	})
}

// A Caller is someone who has been authenticated.
type Caller struct {
	Name string
	// Subject is the issuer's lasting id for the caller, if an issuer vouched for it.
	Subject string
	Rights  []Right
}

// Administrator is a caller who may do everything.
func Administrator(name string) Caller { return Caller{Name: name, Rights: []Right{{Role: Admin}}} }

// Has reports whether the caller has a role anywhere.
func (c Caller) Has(role Role) bool {
	return slices.ContainsFunc(c.Rights, func(right Right) bool { return right.Role.includes(role) })
}

// May reports whether the caller has a role in a repository. Only an admin has one where there is no repository.
func (c Caller) May(role Role, repo string) bool {
	return slices.ContainsFunc(c.Rights, func(right Right) bool { return right.Role.includes(role) && right.Covers(repo) })
}

// An admission is a caller, and the role that its call needs.
type admission struct {
	caller Caller
	needs  Role
}

type admissionKey struct{}

// Admit refuses a caller who has the needed role nowhere. Under the context that it gives, [Reaches] holds only where the caller has it.
func Admit(ctx context.Context, who Caller, needs Role) (context.Context, error) {
	note(ctx, func(line *AuditLine) { line.Caller = who })
	switch {
	case len(who.Rights) == 0:
		return ctx, fault.Denied.Errorf("no grant gives %s a role", who.Name)
	case !who.Has(needs):
		return ctx, fault.Denied.Errorf("this needs the role %s, which %s does not have", cmp.Or(needs, Admin), who.Name)
	}
	return context.WithValue(With(ctx, who.Name), admissionKey{}, admission{caller: who, needs: needs}), nil
}

// Admitted gives the caller of [Admit], who has no name if there was none.
func Admitted(ctx context.Context) Caller {
	admitted, _ := ctx.Value(admissionKey{}).(admission)
	return admitted.caller
}

// Reaches reports whether the call may touch a repository's environments. Work that no gateway admitted, such as
// a command with its own kubeconfig or a timer's, reaches everything.
func Reaches(ctx context.Context, repo string) bool {
	admitted, limited := ctx.Value(admissionKey{}).(admission)
	return !limited || admitted.caller.May(admitted.needs, repo)
}

// IsAdmin reports whether the call may touch what belongs to no repository.
func IsAdmin(ctx context.Context) bool { return Reaches(ctx, "") }
