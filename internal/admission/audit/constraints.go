package audit

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"postern.dev/postern/internal/admission/report"
	"postern.dev/postern/kubeclient"
	"postern.dev/postern/policies"
	"postern.dev/postern/policies/stored"
)

const (
	// These two are Gatekeeper's.
	maxViolations   = 20
	maxMessageBytes = 256
	// maxListedBytes keeps the violations of all constraints together well inside a ConfigMap. Any more are only counted.
	maxListedBytes = 600 << 10
)

// A constraintStatus is what an audit has found for one constraint that is an object of the cluster.
type constraintStatus struct {
	Object     policies.ObjectRef `json:"object"`
	Total      int                `json:"total,omitempty"`
	Violations []violation        `json:"violations,omitempty"`
}

// auditStatus is the audit's share of a constraint's status, in Gatekeeper's fields. In a patch, null removes the violations.
type auditStatus struct {
	Timestamp  string      `json:"auditTimestamp"`
	Total      int         `json:"totalViolations"`
	Violations []violation `json:"violations"`
}

type violation struct {
	Action    string `json:"enforcementAction"`
	Group     string `json:"group"`
	Version   string `json:"version"`
	Kind      string `json:"kind"`
	Namespace string `json:"namespace,omitempty"`
	Name      string `json:"name"`
	Message   string `json:"message"`
}

type constraint struct {
	metav1.ObjectMeta `json:"metadata"`
	Status            auditStatus `json:"status"`
}

func isStoredConstraint(policy *policies.Policy) bool {
	return policy.Object != nil && strings.HasPrefix(policy.Object.APIVersion, stored.ConstraintsGroup+"/")
}

// addViolation lists the first violations in the order of the scan, which is the same in every audit.
func (r *round) addViolation(object report.Object, finding policies.Finding) {
	i := slices.IndexFunc(r.Constraints, func(c constraintStatus) bool {
		return c.Object.Name == finding.Policy && c.Object.Kind == finding.Constraint
	})
	if i < 0 {
		return
	}
	status := &r.Constraints[i]
	status.Total++
	if len(status.Violations) == maxViolations || r.ListedBytes > maxListedBytes {
		return
	}

	kind := schema.FromAPIVersionAndKind(object.APIVersion, object.Kind)
	listed := violation{
		Action: string(finding.Action), Group: kind.Group, Version: kind.Version, Kind: kind.Kind,
		Namespace: object.Namespace, Name: object.Name, Message: shorten(finding.Message, maxMessageBytes),
	}
	if finding.Action == policies.Audit {
		listed.Action = "dryrun"
	}
	text, _ := json.Marshal(listed) // it has only strings
	r.ListedBytes += len(text)
	status.Violations = append(status.Violations, listed)
}

// write leaves a status alone if it already says the same, so its timestamp is that of the audit which last changed it.
func (c constraintStatus) write(ctx context.Context, kube *kubeclient.Client, started time.Time) error {
	kind := schema.FromAPIVersionAndKind(c.Object.APIVersion, c.Object.Kind)
	resource := kubeclient.Resource{Group: kind.Group, Version: kind.Version, Kind: kind.Kind, Plural: strings.ToLower(kind.Kind)}
	collection := kubeclient.For[*constraint](kube, resource)

	current, err := collection.Get(ctx, c.Object.Name)
	if err == nil && !c.isShownIn(current.Status) {
		status := auditStatus{Timestamp: started.UTC().Format(time.RFC3339), Total: c.Total, Violations: c.Violations}
		patch, _ := json.Marshal(map[string]auditStatus{"status": status}) // it has only strings and numbers
		_, err = collection.Sub("status").Patch(ctx, c.Object.Name, types.MergePatchType, patch)
	}
	if err != nil && !apierrors.IsNotFound(err) {
		return fmt.Errorf("write the status of %s %s: %w", kind.Kind, c.Object.Name, err)
	}
	return nil
}

func (c constraintStatus) isShownIn(status auditStatus) bool {
	return status.Timestamp != "" && status.Total == c.Total && slices.Equal(status.Violations, c.Violations)
}

func shorten(text string, bytes int) string {
	const ellipsis = "..."
	if len(text) > bytes {
		text = text[:bytes-len(ellipsis)] + ellipsis
	}
	return strings.ToValidUTF8(text, "")
}
