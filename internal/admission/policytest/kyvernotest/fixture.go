package kyvernotest

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	authenticationv1 "k8s.io/api/authentication/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"postern.dev/postern/internal/admission/inventory"
	"postern.dev/postern/internal/admission/offline"
	"postern.dev/postern/internal/document"
	"postern.dev/postern/internal/kube/object"
	"postern.dev/postern/policies"
	"postern.dev/postern/policies/load"
)

// A fixture is all that a suite names, read and compiled.
type fixture struct {
	set     *policies.Set
	objects []map[string]any
	cluster policies.Cluster
	kinds   offline.Kinds
	values  values
	user    userInfo
}

// values stand in for the cluster's namespaces, and for parts of the request.
type values struct {
	GlobalValues map[string]any `json:"globalValues"`
	Policies     []struct {
		Name      string `json:"name"`
		Resources []struct {
			Name   string         `json:"name"`
			Values map[string]any `json:"values"`
		} `json:"resources"`
	} `json:"policies"`
	NamespaceSelectors []struct {
		Name   string         `json:"name"`
		Labels map[string]any `json:"labels"`
	} `json:"namespaceSelector"`
	Namespaces   []map[string]any `json:"namespaces"`
	Subresources []struct {
		Subresource    metav1.APIResource `json:"subresource"`
		ParentResource metav1.APIResource `json:"parentResource"`
	} `json:"subresources"`
}

type userInfo struct {
	Roles        []string                  `json:"roles"`
	ClusterRoles []string                  `json:"clusterRoles"`
	UserInfo     authenticationv1.UserInfo `json:"userInfo"`
}

// A mocks is a Context, or a ClusterResource: what the cluster and the registries would answer.
type mocks struct {
	Spec struct {
		Resources []map[string]any `json:"resources"`
		Images    []map[string]any `json:"images"`
		CRDs      []string         `json:"crds"`
	} `json:"spec"`
}

func (s *Suite) load() (*fixture, error) {
	f := &fixture{values: *cmp.Or(s.spec.Values, &values{})}
	var mocked mocks
	err := errors.Join(
		s.checkFields(), s.spec.check(),
		s.readInto(s.spec.Variables, &f.values), s.readInto(s.spec.UserInfo, &f.user), s.readInto(s.spec.Context, &mocked),
	)
	if err != nil {
		return nil, err
	}

	stored, err := s.readCluster()
	if err != nil {
		return nil, err
	}
	f.kinds = offline.DefinedKinds(stored)
	f.cluster = inventory.Overlay(slices.Concat(stored, mocked.Spec.Resources, f.values.namespaces(), f.user.bindings()), nil)

	f.objects, err = s.readObjects(s.spec.Resources...)
	if err != nil {
		return nil, err
	}
	f.set, err = s.compile(policies.Settings{ImageMetadata: mocked.imageMetadata})
	return f, err
}

func (s *Suite) compile(settings policies.Settings) (*policies.Set, error) {
	docs, err := s.read(slices.Concat(s.spec.Policies, s.spec.Exceptions, s.spec.ParamResources)...)
	if err != nil {
		return nil, err
	}
	set, err := load.CompileContent(load.Sort(bindAll(docs)), settings)
	if err != nil {
		return nil, err
	}
	return set, set.Notices.Err()
}

// readCluster reads clusterResources, which are objects or ClusterResources that list them.
func (s *Suite) readCluster() ([]map[string]any, error) {
	docs, err := s.read(s.spec.ClusterResources...)
	if err != nil {
		return nil, err
	}
	var objects []map[string]any
	for _, doc := range docs {
		if policies.Group(doc) != apiGroup {
			objects = append(objects, doc.Object().Object)
			continue
		}
		var listed mocks
		if err := decode(doc, &listed); err != nil {
			return nil, err
		}
		definitions, err := (&Suite{source: doc}).readObjects(listed.Spec.CRDs...)
		if err != nil {
			return nil, err
		}
		objects = slices.Concat(objects, definitions, listed.Spec.Resources)
	}
	return objects, nil
}

// readObjects gives each object a namespace and no other default, as Kyverno's CLI does.
func (s *Suite) readObjects(names ...string) ([]map[string]any, error) {
	docs, err := s.read(names...)
	if err != nil {
		return nil, err
	}
	objects := make([]map[string]any, len(docs))
	for i, doc := range docs {
		if doc.Object().GetKind() == "" {
			return nil, doc.Errorf("it is not a Kubernetes object: it has no kind")
		}
		objects[i] = doc.Object().Object
		if metadata := object.EnsureMap(objects[i], "metadata"); metadata != nil {
			metadata["namespace"] = cmp.Or(doc.Object().GetNamespace(), "default")
		}
	}
	return objects, nil
}

// read takes files, and folders of them.
func (s *Suite) read(names ...string) ([]document.Document, error) {
	var docs []document.Document
	for _, name := range names {
		if strings.Contains(name, "://") {
			return nil, fmt.Errorf("%s: a test reads only local files", name)
		}
		files, err := filesAt(s.path(name))
		if err != nil {
			return nil, err
		}
		for _, file := range files {
			found, err := readDocuments(file)
			if err != nil {
				return nil, err
			}
			docs = append(docs, found...)
		}
	}
	return docs, nil
}

func (s *Suite) path(name string) string {
	if filepath.IsAbs(name) {
		return name
	}
	return filepath.Join(filepath.Dir(s.source.File), name)
}

func filesAt(root string) (files []string, err error) {
	err = filepath.WalkDir(root, func(name string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return err
		case entry.IsDir() && name != root && strings.HasPrefix(entry.Name(), "."):
			return fs.SkipDir
		case !entry.IsDir() && (name == root || slices.Contains([]string{".yaml", ".yml", ".json"}, filepath.Ext(name))):
			files = append(files, name)
		}
		return nil
	})
	return files, err
}

// readInto does nothing if no file is named.
func (s *Suite) readInto(name string, into any) error {
	if name == "" {
		return nil
	}
	docs, err := s.read(name)
	if err != nil || len(docs) == 0 {
		return err
	}
	return decode(docs[0], into)
}

func (m mocks) imageMetadata(_ context.Context, image string) (map[string]any, error) {
	for _, metadata := range m.Spec.Images {
		if metadata["image"] == image {
			described := map[string]any{"resolvedImage": "", "registry": "", "repository": ""}
			maps.Copy(described, metadata)
			return described, nil
		}
	}
	return nil, fmt.Errorf("%s is not among the images of the test's context", image)
}

func (v values) namespaces() []map[string]any {
	var namespaces []map[string]any
	for _, selector := range v.NamespaceSelectors {
		namespaces = append(namespaces, map[string]any{"metadata": map[string]any{"name": selector.Name, "labels": selector.Labels}})
	}
	namespaces = append(namespaces, v.Namespaces...)
	for _, namespace := range namespaces {
		namespace["apiVersion"], namespace["kind"] = "v1", "Namespace"
	}
	return namespaces
}

// of gives the values for one policy and one object.
func (v values) of(policy, name string) map[string]any {
	merged := map[string]any{}
	maps.Copy(merged, v.GlobalValues)
	for _, p := range v.Policies {
		for _, resource := range p.Resources {
			if p.Name == policy && resource.Name == name {
				maps.Copy(merged, resource.Values)
			}
		}
	}
	return merged
}

// bindings give the user the roles that the test says it has.
func (u userInfo) bindings() []map[string]any {
	bind := func(kind, namespace, role string) map[string]any {
		return map[string]any{
			"apiVersion": "rbac.authorization.k8s.io/v1", "kind": kind + "Binding",
			"metadata": map[string]any{"namespace": namespace, "name": role},
			"roleRef":  map[string]any{"kind": kind, "name": role},
			"subjects": []any{map[string]any{"kind": "User", "name": u.UserInfo.Username}},
		}
	}
	var bindings []map[string]any
	for _, role := range u.Roles {
		namespace, name, _ := strings.Cut(role, ":")
		bindings = append(bindings, bind("Role", namespace, name))
	}
	for _, role := range u.ClusterRoles {
		bindings = append(bindings, bind("ClusterRole", "", role))
	}
	return bindings
}

// Fixtures lists the files of the objects that the suite's policies are given, and of those that they should make.
func (s *Suite) Fixtures() []string {
	files := slices.Concat(s.spec.Resources, s.spec.ClusterResources)
	for _, expected := range s.spec.Results {
		files = append(files, expected.PatchedResources)
	}
	for i, name := range files {
		files[i] = s.path(name)
	}
	return files
}
