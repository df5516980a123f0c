package config

import (
	"errors"
	"slices"

	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	apivalidation "k8s.io/apimachinery/pkg/api/validation"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	metav1validation "k8s.io/apimachinery/pkg/apis/meta/v1/validation"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/utils/ptr"

	"postern.dev/postern/internal/document/lazy"
	"postern.dev/postern/internal/fault"
)

// The sources of the admission pods' certificate.
const (
	OwnCertificate         = "own"
	CertManagerCertificate = "cert-manager"
	SecretCertificate      = "secret"
)

// Install is what the generated manifests hold.
type Install struct {
	Installation Installation `json:"install" doc:"How postern manifests and postern install run this module; the Helm chart's values have the same keys"`
}

// An Installation is all that can differ between two installs of one module.
type Installation struct {
	Image                string            `json:"image,omitempty" flag:"image" help:"the IMAGE of Postern that the pods run; unless set, postern:<version>, as ./task image names it"`
	ImagePullPolicy      string            `json:"imagePullPolicy,omitempty" enum:"Always,IfNotPresent,Never" doc:"When nodes pull the images"`
	ImagePullSecrets     []string          `json:"imagePullSecrets,omitempty" doc:"Names of pull secrets in the system namespace"`
	NamespaceLabels      map[string]string `json:"namespaceLabels,omitempty" doc:"Further labels of the module's own namespaces"`
	NamespaceAnnotations map[string]string `json:"namespaceAnnotations,omitempty" doc:"Annotations of the module's own namespaces"`
	Webhooks             Webhooks          `json:"webhooks" doc:"The two webhooks, whose rules are derived from the policies and capabilities"`
	Certificate          Certificate       `json:"certificate" doc:"The certificate that admission shows to the apiserver"`
	Admission            Admission         `json:"admission,omitzero" doc:"The pods that answer the webhooks"`
	Provisioner          Provisioner       `json:"provisioner,omitzero" doc:"The pods that serve environments, runs, events and the console"`
	Watcher              Component         `json:"watcher,omitzero" doc:"The pods that run the capabilities' watches and schedules, if they have any"`
	Auditor              Component         `json:"auditor,omitzero" doc:"The pods that audit the cluster, if audit.interval is set"`
	Redis                BundledRedis      `json:"redis,omitzero" doc:"A Redis beside Postern, as its cache"`
}

// Webhooks are the settings of the two webhook configurations, but for their rules, which follow from the policies.
type Webhooks struct {
	TimeoutSeconds       int                   `json:"timeoutSeconds" default:"10" flag:"webhook-timeout-seconds" help:"how long the apiserver waits for a webhook, from 1 to 30"`
	FailurePolicy        string                `json:"failurePolicy" default:"auto" enum:"auto,Fail,Ignore" flag:"webhook-failure-policy" help:"the POLICY for a webhook that does not answer; auto is Fail if some onError is reject, but Ignore in shadow mode"`
	FailOpenNamespaces   []string              `json:"failOpenNamespaces,omitempty" flag:"webhook-fail-open-namespaces" help:"the NAMESPACES whose failure policy is Ignore, whatever that of the others"`
	FailClosedNamespaces []string              `json:"failClosedNamespaces,omitempty" flag:"webhook-fail-closed-namespaces" help:"the NAMESPACES whose failure policy is Fail, whatever that of the others"`
	ReinvocationPolicy   string                `json:"reinvocationPolicy" default:"IfNeeded" enum:"IfNeeded,Never" flag:"webhook-reinvocation-policy" help:"the POLICY for mutating again after another webhook has changed the object"`
	UpdateRules          bool                  `json:"updateRules" default:"true" flag:"webhook-update-rules" help:"let admission add the rules that a reloaded remote bundle needs; otherwise it reports them"`
	NamespaceSelector    *metav1.LabelSelector `json:"namespaceSelector,omitempty" doc:"Narrows the webhooks to namespaces with these labels"`
}

// Certificate says who issues the certificate that admission shows to the apiserver.
type Certificate struct {
	Source    string    `json:"source" default:"own" enum:"own,cert-manager,secret" flag:"certificate-source" help:"the SOURCE of the webhooks' certificate: Postern's own authority, cert-manager, or a Secret of yours"`
	IssuerRef IssuerRef `json:"issuerRef,omitzero" doc:"For cert-manager, an issuer that fills in ca.crt; unless set, a self-signed authority is made"`
	Secret    string    `json:"secret,omitempty" doc:"For secret, the name of a kubernetes.io/tls Secret in the system namespace"`
	CABundle  string    `json:"caBundle,omitempty" doc:"For secret, the PEM text of the authority behind it"`
}

// An IssuerRef names an issuer of cert-manager's.
type IssuerRef struct {
	Name  string `json:"name,omitempty" doc:"The issuer's name"`
	Kind  string `json:"kind,omitempty" doc:"Issuer, ClusterIssuer, or an external issuer's kind"`
	Group string `json:"group,omitempty" doc:"An external issuer's API group"`
}

// Pods is what every Deployment takes. Maps are merged with the defaults, and lists replace them.
type Pods struct {
	Resources                 corev1.ResourceRequirements       `json:"resources,omitzero" doc:"The container's requests and limits"`
	Labels                    map[string]string                 `json:"labels,omitempty" doc:"Further labels of the Deployment and its pods"`
	Annotations               map[string]string                 `json:"annotations,omitempty" doc:"Further annotations of the Deployment and its pods"`
	Env                       []corev1.EnvVar                   `json:"env,omitempty" doc:"Further environment variables"`
	EnvFrom                   []corev1.EnvFromSource            `json:"envFrom,omitempty" doc:"Secrets and ConfigMaps whose keys become environment variables"`
	Volumes                   []corev1.Volume                   `json:"volumes,omitempty" doc:"Further volumes"`
	VolumeMounts              []corev1.VolumeMount              `json:"volumeMounts,omitempty" doc:"Where the container mounts them"`
	NodeSelector              map[string]string                 `json:"nodeSelector,omitempty" doc:"Labels that a pod's node must have"`
	Tolerations               []corev1.Toleration               `json:"tolerations,omitempty" doc:"The pods' tolerations"`
	Affinity                  *corev1.Affinity                  `json:"affinity,omitempty" doc:"The pods' affinity"`
	TopologySpreadConstraints []corev1.TopologySpreadConstraint `json:"topologySpreadConstraints,omitempty" doc:"How the pods spread; unless set, over nodes where that is possible"`
	PriorityClassName         string                            `json:"priorityClassName,omitempty" doc:"The pods' priority class"`
	PodSecurityContext        *corev1.PodSecurityContext        `json:"podSecurityContext,omitempty" doc:"The pods' security context"`
	SecurityContext           *corev1.SecurityContext           `json:"securityContext,omitempty" doc:"The container's security context"`
}

// A Component is one Deployment of Postern, with its own service account.
type Component struct {
	Replicas                      *int32 `json:"replicas,omitempty" doc:"How many pods run"`
	TerminationGracePeriodSeconds *int64 `json:"terminationGracePeriodSeconds,omitempty" doc:"How long a pod has to stop, 45 unless set; under 40 can cut off the calls in flight"`
	Pods
	ServiceAccountAnnotations map[string]string   `json:"serviceAccountAnnotations,omitempty" doc:"Annotations of the service account, as for a cloud role"`
	Rules                     []rbacv1.PolicyRule `json:"rules,omitempty" doc:"RBAC rules for the whole cluster, on top of the derived ones"`
}

// Admission is the component that answers the webhooks.
type Admission struct {
	Component
	HostNetwork bool   `json:"hostNetwork,omitempty" doc:"Run on the nodes' network, for a control plane that cannot reach pods, as on EKS with an overlay network"`
	Port        *int32 `json:"port,omitempty" doc:"The port that the pods listen on; unless set, 8443"`
}

// Provisioner is the component that makes environments.
type Provisioner struct {
	Component
	EnvironmentRules []rbacv1.PolicyRule `json:"environmentRules,omitempty" doc:"RBAC rules for each environment's namespace, on top of the derived ones"`
}

// BundledRedis keeps nothing on disk, since losing it loses nothing.
type BundledRedis struct {
	Enabled   bool   `json:"enabled,omitempty" flag:"with-redis" help:"install a Redis as the cache"`
	Image     string `json:"image,omitempty" doc:"Its image"`
	MaxMemory string `json:"maxMemory,omitempty" doc:"How much it caches, in Redis's notation, such as 192mb"`
	Pods
}

// imageReference is loose: it only refuses what is plainly not an image, such as a URL.
var imageReference = lazy.Regexp(`^([a-zA-Z0-9][\w.-]*(:\d+)?/)?[a-z0-9][a-z0-9._/-]*(:\w[\w.-]*)?(@\w+:[0-9a-f]+)?$`)

func (c *Config) validateInstall(p *fault.Problems) {
	install := c.Installation
	for _, image := range []string{install.Image, install.Redis.Image} {
		p.Require(image == "" || imageReference().MatchString(image),
			"install: %q is not an image reference such as example.com/postern:1.0", image)
	}

	seconds := install.Webhooks.TimeoutSeconds
	p.Require(seconds >= 1 && seconds <= 30, "install.webhooks.timeoutSeconds: %d is not from 1 to 30", seconds)
	replicas := ptr.Deref(install.Admission.Replicas, 1)
	p.Require(replicas >= 1, "install.admission.replicas: with %d, nothing would answer the webhooks; "+
		"to do without them, leave mutate and validate out of functions", replicas)
	if port := install.Admission.Port; port != nil {
		p.Require(*port >= 1024 && *port <= 65535, "install.admission.port: %d is not from 1024 to 65535", *port)
	}
	_, err := metav1.LabelSelectorAsSelector(install.Webhooks.NamespaceSelector)
	p.Add("install.webhooks.namespaceSelector", err)

	install.Webhooks.validateFailurePolicies(p)
	p.Add("", metav1validation.ValidateLabels(install.NamespaceLabels, field.NewPath("install.namespaceLabels")).ToAggregate())
	p.Add("", apivalidation.ValidateAnnotations(install.NamespaceAnnotations, field.NewPath("install.namespaceAnnotations")).ToAggregate())
	for _, component := range []Component{install.Admission.Component, install.Provisioner.Component, install.Watcher, install.Auditor} {
		grace := ptr.Deref(component.TerminationGracePeriodSeconds, 0)
		p.Require(grace >= 0, "install: terminationGracePeriodSeconds cannot be %d", grace)
	}

	p.Add("", install.Certificate.validate())
	p.Add("", c.EKS.validate())
	c.Upkeep.validate(p)
}

func (w Webhooks) validateFailurePolicies(p *fault.Problems) {
	for _, name := range slices.Concat(w.FailOpenNamespaces, w.FailClosedNamespaces) {
		p.Require(len(validation.IsDNS1123Label(name)) == 0,
			"install.webhooks: a failure policy takes namespaces by their full names, and %q is not one", name)
	}
	for _, name := range w.FailOpenNamespaces {
		p.Require(!slices.Contains(w.FailClosedNamespaces, name), "install.webhooks: the namespace %s cannot fail both open and closed", name)
	}
}

func (c Certificate) validate() error {
	switch {
	case c.Source == SecretCertificate && (c.Secret == "" || c.CABundle == ""):
		return errors.New("install.certificate: the source secret needs the keys secret and caBundle")
	case c.Source != SecretCertificate && c.Secret+c.CABundle != "":
		return errors.New("install.certificate: the keys secret and caBundle go with source: secret")
	case c.IssuerRef != IssuerRef{} && (c.Source != CertManagerCertificate || c.IssuerRef.Name == ""):
		return errors.New("install.certificate.issuerRef needs a name, and source: cert-manager")
	}
	return nil
}
