package apply

import (
	"context"
	"fmt"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"postern.dev/postern/internal/fault/retry"
	"postern.dev/postern/internal/kube/kinds"
	"postern.dev/postern/internal/naming"
	"postern.dev/postern/kubeclient"
)

// GrantBinding is the name of the RoleBinding that a [Grant] makes.
const GrantBinding = "postern.dev:provisioner"

// A Grant is how an account with no rights inside namespaces gets them in
// those that it makes. The zero value does nothing.
type Grant struct {
	// ClusterRole must allow listing RoleBindings, which is how Bind sees it take effect.
	ClusterRole string
	// Subject is who Postern runs as.
	Subject rbacv1.Subject
}

// ParseSubject reads "system:serviceaccount:NAMESPACE:NAME", "group:NAME" or "user:NAME".
func ParseSubject(text string) (rbacv1.Subject, error) {
	if account, found := strings.CutPrefix(text, "system:serviceaccount:"); found {
		if namespace, name, _ := strings.Cut(account, ":"); namespace != "" && name != "" {
			return rbacv1.Subject{Kind: rbacv1.ServiceAccountKind, Namespace: namespace, Name: name}, nil
		}
	}
	prefix, name, _ := strings.Cut(text, ":")
	if kind := map[string]string{"group": rbacv1.GroupKind, "user": rbacv1.UserKind}[prefix]; kind != "" && name != "" {
		return rbacv1.Subject{APIGroup: rbacv1.GroupName, Kind: kind, Name: name}, nil
	}
	return rbacv1.Subject{}, fmt.Errorf("%q is not system:serviceaccount:NAMESPACE:NAME, group:NAME or user:NAME", text)
}

// Bind binds the role in a namespace, and returns once the authorizer knows of it.
func (g Grant) Bind(ctx context.Context, client *kubeclient.Client, name naming.Module, namespace string) error {
	if g.ClusterRole == "" {
		return nil
	}
	resource := kubeclient.Resource(kinds.Must(rbacv1.GroupName, "RoleBinding"))
	bindings := kubeclient.For[*rbacv1.RoleBinding](client, resource).In(namespace)
	// A create, because an apply needs the very rights that are being granted.
	binding := &rbacv1.RoleBinding{
		ObjectMeta: metav1.ObjectMeta{Name: GrantBinding, Labels: name.Labels()},
		RoleRef:    rbacv1.RoleRef{APIGroup: rbacv1.GroupName, Kind: "ClusterRole", Name: g.ClusterRole},
		Subjects:   []rbacv1.Subject{g.Subject},
	}
	lagging := func(err error) bool {
		return apierrors.IsNotFound(err) || (apierrors.IsForbidden(err) && !apierrors.HasStatusCause(err, corev1.NamespaceTerminatingCause))
	}
	err := untilSettled(ctx, 50*time.Millisecond, lagging, func() error {
		_, err := bindings.Create(ctx, binding)
		return err
	})
	if err == nil || apierrors.IsAlreadyExists(err) {
		err = untilSettled(ctx, 10*time.Millisecond, apierrors.IsForbidden, func() error {
			_, err := bindings.List(ctx, kubeclient.ListOptions{Limit: 1})
			return err
		})
	}
	if err != nil {
		return fmt.Errorf("bind ClusterRole %s in namespace %s: %w", g.ClusterRole, namespace, err)
	}
	return nil
}

// settleTime is how long a call waits for the control plane to catch up with a new namespace.
const settleTime = 3 * time.Second

// untilSettled repeats a call while its error is a transient one.
func untilSettled(ctx context.Context, pause time.Duration, transient func(error) bool, call func() error) error {
	giveUp := time.Now().Add(settleTime)
	for {
		err := call()
		if !transient(err) || time.Now().After(giveUp) {
			return err
		}
		if err := retry.Pause(ctx, pause); err != nil {
			return err
		}
	}
}
