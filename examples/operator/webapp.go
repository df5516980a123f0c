package main

import (
	_ "embed"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"postern.dev/postern/kubeclient"
)

//go:embed crd.yaml
var webAppCRD []byte

// A WebApp is an image to keep running.
type WebApp struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata"`

	Spec   WebAppSpec   `json:"spec"`
	Status WebAppStatus `json:"status"`
}

// WebAppSpec is what the user wants.
type WebAppSpec struct {
	Image    string `json:"image"`
	Replicas *int32 `json:"replicas,omitempty"`
}

// WebAppStatus is what the operator last saw.
type WebAppStatus struct {
	Phase              string `json:"phase,omitempty"`
	ObservedGeneration int64  `json:"observedGeneration,omitempty"`
}

// Resource tells Postern which kind a WebApp is.
func (*WebApp) Resource() kubeclient.Resource {
	return kubeclient.Resource{Group: "example.com", Version: "v1", Kind: "WebApp", Plural: "webapps", Namespaced: true}
}
