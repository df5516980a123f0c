package stored

import (
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"path"
	"strings"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"postern.dev/postern/internal/document"
	"postern.dev/postern/kubeclient"
	"postern.dev/postern/policies"
	"postern.dev/postern/policies/imported"
)

// StatusAnnotation is where kube-mgmt reports on a ConfigMap.
const StatusAnnotation = "openpolicyagent.org/kube-mgmt-status"

// An Object is one version of a policy that is stored in the cluster. It must not be edited.
type Object struct {
	*unstructured.Unstructured

	Resource kubeclient.Resource
	// Document is what the author wrote. Its file is the object's address, such as cluster://Policy.kyverno.io/shop/labels.
	Document document.Document
	// Digest changes with Document, and so not with the status.
	Digest string
}

// NewObject takes an object as the apiserver gave it.
func NewObject(resource kubeclient.Resource, u *unstructured.Unstructured) *Object {
	written := imported.AsWritten(u)
	annotations := written.GetAnnotations()
	delete(annotations, StatusAnnotation)
	if len(annotations) == 0 {
		annotations = nil
	}
	written.SetAnnotations(annotations)

	text, _ := json.Marshal(written.Object) // it was decoded from JSON
	sum := sha256.Sum256(text)
	address := Address + path.Join(u.GroupVersionKind().GroupKind().String(), u.GetNamespace(), u.GetName())
	return &Object{
		Unstructured: u, Resource: resource,
		Document: document.Document{File: address, Value: written.Object}, Digest: hex.EncodeToString(sum[:]),
	}
}

// Address is unique among the objects of a cluster.
func (o *Object) Address() string { return o.Document.File }

// Ref names the object.
func (o *Object) Ref() *policies.ObjectRef {
	return &policies.ObjectRef{APIVersion: o.GetAPIVersion(), Kind: o.GetKind(), Namespace: o.GetNamespace(), Name: o.GetName()}
}

// Tool is the one that the object was written for.
func (o *Object) Tool() Tool { return toolOf(o.Resource.Group) }

func toolOf(group string) Tool {
	switch {
	case group == admissionv1.GroupName:
		return APIServer
	case strings.HasSuffix(group, ".gatekeeper.sh"):
		return Gatekeeper
	case strings.HasSuffix(group, kyvernoRules):
		return Kyverno
	case group == "":
		return KubeMgmt
	}
	return Postern
}

// IsTemplate reports whether the object is a ConstraintTemplate.
func (o *Object) IsTemplate() bool { return o.Resource.Group == Templates.Group }

// IsConstraint reports whether a ConstraintTemplate defines the object's kind.
func (o *Object) IsConstraint() bool { return o.Resource.Group == ConstraintsGroup }

// A Snapshot is all that a source has read. It never changes.
type Snapshot struct {
	// Objects are in the order of their addresses.
	Objects []*Object
	// LastGood has, by address, the recorded versions of objects that were broken since.
	LastGood map[string]*Object
	// Running has the tools whose own webhooks are registered. Their objects are theirs to look after.
	Running map[Tool]bool
	// Defined has the names of the definitions that the cluster has.
	Defined map[string]bool
	// Digest changes with all that bears on the policies.
	Digest string
}

func (s *Snapshot) digest() string {
	hash := sha256.New()
	for _, o := range s.Objects {
		_, _ = fmt.Fprintln(hash, o.GetUID(), o.Digest)
		if last := s.LastGood[o.Address()]; last != nil {
			_, _ = fmt.Fprintln(hash, last.Digest)
		}
	}
	_, _ = fmt.Fprintln(hash, s.Running[Gatekeeper])
	return hex.EncodeToString(hash.Sum(nil))
}
