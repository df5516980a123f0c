package kyverno

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"slices"

	authenticationv1 "k8s.io/api/authentication/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"postern.dev/postern/policies"
)

const serviceAccountPrefix = "system:serviceaccount:"

// roleBindings are read to learn the roles of the user who is asking.
var roleBindings = []policies.Need{
	{rbacv1.SchemeGroupVersion.WithKind("RoleBinding")},
	{rbacv1.SchemeGroupVersion.WithKind("ClusterRoleBinding")},
}

func (f filter) selectsUser(ctx context.Context, request *policies.Request) (bool, error) {
	if len(f.Subjects)+len(f.Roles)+len(f.ClusterRoles) == 0 {
		return true, nil
	}
	user := request.UserInfo()
	if len(f.Subjects) > 0 && !isAmong(user, f.Subjects, "", wildcard) {
		return false, nil
	}
	if len(f.Roles)+len(f.ClusterRoles) == 0 {
		return true, nil
	}

	bindings, err := readBindings(ctx, request)
	if err != nil {
		return false, fmt.Errorf("read the user's roles: %w", err)
	}
	return holdsAny(user, bindings, "Role", f.Roles) && holdsAny(user, bindings, "ClusterRole", f.ClusterRoles), nil
}

// holdsAny reports whether the user is bound to one of the roles, if any are named. A Role is named as namespace:name.
func holdsAny(user authenticationv1.UserInfo, bindings []*rbacv1.RoleBinding, kind string, roles []string) bool {
	equal := func(a, b string) bool { return a == b }
	return len(roles) == 0 || slices.ContainsFunc(bindings, func(binding *rbacv1.RoleBinding) bool {
		role := binding.RoleRef.Name
		if kind == "Role" {
			role = binding.Namespace + ":" + role
		}
		return binding.RoleRef.Kind == kind && slices.Contains(roles, role) && isAmong(user, binding.Subjects, binding.Namespace, equal)
	})
}

// isAmong looks for the user in some subjects. A service account that names no namespace is in the one given.
func isAmong(user authenticationv1.UserInfo, subjects []rbacv1.Subject, namespace string, fits func(subject, name string) bool) bool {
	return slices.ContainsFunc(subjects, func(subject rbacv1.Subject) bool {
		switch subject.Kind {
		case rbacv1.ServiceAccountKind:
			return fits(serviceAccountPrefix+cmp.Or(subject.Namespace, namespace)+":"+subject.Name, user.Username)
		case rbacv1.GroupKind:
			return slices.ContainsFunc(user.Groups, func(group string) bool { return fits(subject.Name, group) })
		}
		return subject.Kind == rbacv1.UserKind && fits(subject.Name, user.Username)
	})
}

type bindingsKey struct{}

// readBindings gives ClusterRoleBindings as RoleBindings with no namespace.
func readBindings(ctx context.Context, request *policies.Request) ([]*rbacv1.RoleBinding, error) {
	inventory, err := request.Inventory(ctx, roleBindings)
	if err != nil {
		return nil, err
	}
	return policies.Convert(&inventory.Conversions, bindingsKey{}, func() (all []*rbacv1.RoleBinding, err error) {
		for _, kind := range slices.Concat(roleBindings...) {
			for _, group := range inventory.Groups(kind) {
				read := func() ([]*rbacv1.RoleBinding, error) { return bindingsOf(group) }
				bindings, err := policies.Convert(&group.Conversions, bindingsKey{}, read)
				if err != nil {
					return nil, err
				}
				all = append(all, bindings...)
			}
		}
		return all, nil
	})
}

func bindingsOf(group *policies.ItemGroup) (bindings []*rbacv1.RoleBinding, err error) {
	for item := range group.Items() {
		binding := new(rbacv1.RoleBinding)
		if err := json.Unmarshal(item.JSON, binding); err != nil {
			return nil, fmt.Errorf("%s %s: %w", item.Kind.Kind, item.Name, err)
		}
		binding.ObjectMeta = metav1.ObjectMeta{Namespace: binding.Namespace} // the rest is most of it, and is not read
		bindings = append(bindings, binding)
	}
	return bindings, nil
}

func isRoleBinding(need policies.Need) bool { return slices.Equal(need, roleBindings[0]) }
