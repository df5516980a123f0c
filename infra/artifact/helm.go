package artifact

// The Helm that the image and the Lambda package hold, for blueprints whose source is a chart.
const (
	HelmModule  = "helm.sh/helm/v4"
	HelmVersion = "v4.3.2"
)

// Helm is the helm program, and the licence under which it may be passed on.
type Helm struct{ Program, Licence []byte }
