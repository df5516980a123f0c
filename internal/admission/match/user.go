package match

import (
	"errors"
	"fmt"
	"slices"
	"strings"
)

const serviceAccountPrefix = "system:serviceaccount:"

func (r *compiled) explainUser(req *Attributes) Miss {
	switch {
	case len(r.Users) > 0 && !AnyGlob(r.Users, req.Username):
		return "users"
	case AnyGlob(r.ExcludedUsers, req.Username):
		return "excludedUsers"
	case len(r.UserGroups) > 0 && !req.inGroup(r.UserGroups):
		return "userGroups"
	case req.inGroup(r.ExcludedUserGroups):
		return "excludedUserGroups"
	case len(r.ServiceAccounts) > 0 && !req.isServiceAccount(r.ServiceAccounts):
		return "serviceAccounts"
	case req.isServiceAccount(r.ExcludedServiceAccounts):
		return "excludedServiceAccounts"
	}
	return Matched
}

func (r *Attributes) inGroup(patterns []string) bool {
	return slices.ContainsFunc(r.UserGroups, func(group string) bool { return AnyGlob(patterns, group) })
}

func (r *Attributes) isServiceAccount(patterns []string) bool {
	account, ok := strings.CutPrefix(r.Username, serviceAccountPrefix)
	return ok && len(patterns) > 0 && AnyGlob(patterns, strings.Replace(account, ":", "/", 1))
}

// checkUsers catches spellings that would silently match no one.
func checkUsers(rule Rule) error {
	for _, account := range slices.Concat(rule.ServiceAccounts, rule.ExcludedServiceAccounts) {
		namespace, name, _ := strings.Cut(account, "/")
		if account != Any && (namespace == "" || name == "" || strings.Contains(name, "/") || strings.Contains(account, ":")) {
			return fmt.Errorf("serviceAccounts: %q is not NAMESPACE/NAME", account)
		}
	}
	if len(rule.Users) > 0 && len(rule.ServiceAccounts) > 0 {
		return errors.New("a request must pass both users and serviceAccounts; to cover either, write a rule for each")
	}
	return nil
}
