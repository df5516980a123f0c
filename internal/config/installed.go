package config

import (
	"encoding/base64"
	"errors"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"postern.dev/postern/internal/fault"
)

// EKS names a cluster to reach as the process's AWS role, in place of a kubeconfig.
type EKS struct {
	Cluster  string `json:"cluster,omitempty" help:"the NAME of an EKS cluster to reach with this process's AWS credentials, in place of a kubeconfig"`
	Endpoint string `json:"endpoint,omitempty" help:"the URL of that cluster's apiserver"`
	CA       string `json:"ca,omitempty" help:"that cluster's certificate authority, as the base64 DATA that EKS gives"`
	Region   string `json:"region,omitempty" help:"that cluster's REGION; unless set, the AWS SDK's"`
}

// Authority is the cluster's CA as PEM.
func (e EKS) Authority() ([]byte, error) {
	return base64.StdEncoding.DecodeString(strings.TrimSpace(e.CA))
}

func (e EKS) validate() error {
	if e == (EKS{}) {
		return nil
	}
	if e.Cluster == "" || e.CA == "" || !strings.HasPrefix(e.Endpoint, "https://") {
		return errors.New("eks needs cluster, ca, and an endpoint that starts with https://")
	}
	if _, err := e.Authority(); err != nil {
		return errors.New("eks.ca: it must be base64, as in the cluster's certificateAuthority.data")
	}
	return nil
}

// Upkeep has an installed gateway update its webhooks' rules and rotate their certificate. The generated manifests turn it on.
type Upkeep struct {
	Rules             string          `json:"rules" default:"off" enum:"off,report,update" help:"the ACTION for webhook rules that the loaded policies need and the cluster lacks"`
	Certificate       bool            `json:"certificate,omitempty" help:"serve a certificate from the install's own authority, and rotate both"`
	AuthorityLifetime metav1.Duration `json:"authorityLifetime" default:"87600h" help:"how long an authority lasts; it is replaced after two thirds of that"`
	LeafLifetime      metav1.Duration `json:"leafLifetime" default:"24h" help:"how long a serving certificate lasts; it is replaced after two thirds of that"`
	Overlap           metav1.Duration `json:"overlap" default:"1m" help:"how long the webhooks trust a new authority before it signs"`
}

func (u Upkeep) validate(p *fault.Problems) {
	// A certificate is replaced in the last third of its life, which must be long enough for that.
	overlap := u.Overlap.Duration
	p.Require(overlap >= time.Second && u.LeafLifetime.Duration >= 2*overlap && u.AuthorityLifetime.Duration >= 6*overlap,
		"upkeep: overlap must be at least 1s, leafLifetime twice the overlap, and authorityLifetime six times")
}
