package capabilitytest

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"time"

	jsonpatch "github.com/evanphx/json-patch/v5"
	admissionv1 "k8s.io/api/admission/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	utiljson "k8s.io/apimachinery/pkg/util/json"

	"postern.dev/postern/capability"
	"postern.dev/postern/internal/kube/kinds"
	"postern.dev/postern/internal/operator/binding"
	"postern.dev/postern/kubeclient"
	"postern.dev/postern/policies"
)

// reviewTimeout is a webhook's default.
const reviewTimeout = 10 * time.Second

// Create asks for a new object, in "default" if it names no namespace, and fills
// it in with what is stored once the callbacks are done.
//
// If admission refuses it, the error is a [*capability.Denial] with the whole
// message and the status. Otherwise it holds the errors of the callbacks that
// the write set off; [Cluster.Advance] tries those again.
func (c *Cluster) Create(object metav1.Object) error { return c.request(admissionv1.Create, object) }

// Update is like [Cluster.Create], for an object that exists. It never conflicts.
func (c *Cluster) Update(object metav1.Object) error { return c.request(admissionv1.Update, object) }

// Delete is like [Cluster.Create]. The object stays while it has finalizers.
func (c *Cluster) Delete(object metav1.Object) error { return c.request(admissionv1.Delete, object) }

// Get fills in an object from its namespace and name. If there is none, IsNotFound is true of the error.
func (c *Cluster) Get(object metav1.Object) error {
	stored, err := c.collectionOf(object).Get(context.Background(), object.GetName())
	if err != nil {
		return err
	}
	return fill(object, stored)
}

// collectionOf finds an object's resource from its Go type, or else from the bindings, or else by a guess.
func (c *Cluster) collectionOf(object metav1.Object) kubeclient.Collection[*unstructured.Unstructured] {
	kind := binding.KindOf(object)
	resource, known := binding.ResourceOf(object)
	if !known {
		resource, known = c.module.Resource(kind)
	}
	if !known {
		resource = kubeclient.Resource{Group: kind.Group, Version: kind.Version, Kind: kind.Kind, Plural: kinds.Plural(kind.Kind)}
		resource.Namespaced = object.GetNamespace() != ""
	}
	return kubeclient.For[*unstructured.Unstructured](c.client, resource).In(cmp.Or(object.GetNamespace(), metav1.NamespaceDefault))
}

func (c *Cluster) request(operation admissionv1.Operation, object metav1.Object) error {
	ctx := context.Background()
	collection := c.collectionOf(object)
	request, err := c.newRequest(ctx, operation, object)
	if err != nil {
		return err
	}
	admitted, err := c.admit(ctx, request)
	if err != nil {
		return errors.Join(err, c.deliverChanges(ctx))
	}

	switch {
	case c.DryRun:
		return fill(object, admitted)
	case operation == admissionv1.Create:
		admitted, err = collection.Create(ctx, admitted)
	case operation == admissionv1.Update:
		admitted, err = collection.Update(ctx, admitted)
	default:
		err = collection.Delete(ctx, admitted.GetName(), kubeclient.DeleteOptions{})
	}
	if err != nil {
		return err
	}

	failures := c.deliverChanges(ctx)
	stored, err := collection.Get(ctx, admitted.GetName())
	if apierrors.IsNotFound(err) {
		stored = admitted
	} else if err != nil {
		return err
	}
	return errors.Join(failures, fill(object, stored))
}

func (c *Cluster) newRequest(
	ctx context.Context, operation admissionv1.Operation, object metav1.Object,
) (*admissionv1.AdmissionRequest, error) {
	collection := c.collectionOf(object)
	resource := collection.Resource()
	if resource.Kind == "" {
		return nil, fmt.Errorf("this %T has no apiVersion and kind", object)
	}
	sent := &unstructured.Unstructured{}
	err := convert(object, &sent.Object)
	if err != nil {
		return nil, err
	}
	sent.SetGroupVersionKind(resource.GroupVersionKind())
	sent.SetResourceVersion("")
	if resource.Namespaced {
		sent.SetNamespace(cmp.Or(sent.GetNamespace(), metav1.NamespaceDefault))
	}
	request := &admissionv1.AdmissionRequest{
		UID:       "review",
		Kind:      metav1.GroupVersionKind(resource.GroupVersionKind()),
		Resource:  metav1.GroupVersionResource{Group: resource.Group, Version: resource.Version, Resource: resource.Plural},
		Namespace: sent.GetNamespace(), Name: sent.GetName(), Operation: operation, UserInfo: c.User, DryRun: &c.DryRun,
	}
	if operation != admissionv1.Create {
		old, err := collection.Get(ctx, sent.GetName())
		if err != nil {
			return nil, err
		}
		if request.OldObject.Raw, err = old.MarshalJSON(); err != nil {
			return nil, err
		}
	}
	if operation != admissionv1.Delete {
		request.Object.Raw, err = sent.MarshalJSON()
	}
	return request, err
}

// admit gives the object as it is to be stored, or the one to be deleted.
func (c *Cluster) admit(ctx context.Context, request *admissionv1.AdmissionRequest) (*unstructured.Unstructured, error) {
	c.Warnings = nil
	if err := c.review(ctx, policies.Mutate, request); err != nil {
		return nil, err
	}
	subject := &request.Object
	if request.Operation == admissionv1.Delete {
		subject = &request.OldObject
	}
	object := &unstructured.Unstructured{}
	err := object.UnmarshalJSON(subject.Raw)
	if err == nil && object.GetName() == "" && object.GetGenerateName() != "" { // validators see the generated name
		request.Name = c.api.generateName(object.GetGenerateName())
		object.SetName(request.Name)
		subject.Raw, err = object.MarshalJSON()
	}
	if err != nil {
		return nil, err
	}
	return object, c.review(ctx, policies.Validate, request)
}

// review asks one webhook, and applies its patch to the request as the apiserver would.
func (c *Cluster) review(ctx context.Context, phase policies.Phase, request *admissionv1.AdmissionRequest) error {
	ctx, cancel := context.WithTimeout(ctx, reviewTimeout)
	defer cancel()
	review := admissionv1.AdmissionReview{Request: request}
	review.SetGroupVersionKind(admissionv1.SchemeGroupVersion.WithKind("AdmissionReview"))
	body, err := json.Marshal(review)
	if err != nil {
		return err
	}
	if body, err = c.evaluator.Answer(ctx, phase, body); err != nil {
		return err
	}
	if err := json.Unmarshal(body, &review); err != nil {
		return err
	}
	response := review.Response
	c.Warnings = append(c.Warnings, response.Warnings...)
	if !response.Allowed {
		return &capability.Denial{Message: response.Result.Message, Code: int(response.Result.Code)}
	}
	if response.Patch == nil {
		return nil
	}
	patch, err := jsonpatch.DecodePatch(response.Patch)
	if err == nil {
		request.Object.Raw, err = patch.Apply(request.Object.Raw)
	}
	return err
}

// convert goes through JSON, so that a type's own encoding is honoured.
func convert(from, into any) error {
	data, err := json.Marshal(from)
	if err != nil {
		return err
	}
	return utiljson.Unmarshal(data, into)
}

func fill(object metav1.Object, stored *unstructured.Unstructured) error {
	reflect.ValueOf(object).Elem().SetZero()
	return convert(stored, object)
}
