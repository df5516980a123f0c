package infra

import (
	"bytes"
	"embed"
	"maps"
	"slices"
	"strconv"
	"strings"
	"text/template"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/sets"

	"postern.dev/postern/infra/artifact"
	"postern.dev/postern/infra/internal/bundled"
	"postern.dev/postern/internal/config"
	"postern.dev/postern/internal/kube/apply"
	"postern.dev/postern/policies/bundle"
)

const (
	codeFolder, clusterFolder = "function", "cluster"
	// Lambda's timeout is this much longer than a call's own, so that the call can still answer.
	timeoutMarginSeconds = 5
	maxTimeoutSeconds    = 900
)

//go:embed lambda
var lambdaSources embed.FS

// A LambdaTarget is how the apiserver reaches the admission function.
type LambdaTarget struct {
	// URL has no slash at its end.
	URL    string `json:"url"`
	Secret string `json:"secret"`
}

// UndeployedTarget stands in for a function that does not exist yet, in the form that envsubst fills in.
func UndeployedTarget() LambdaTarget {
	return LambdaTarget{URL: "https://${ADMISSION_HOST}", Secret: "${WEBHOOK_SECRET}"}
}

// A stack is what the SAM template is made from.
type stack struct {
	Name, UpkeepRules string
	Functions         []function
	Admits, Ticks     bool
	// Repositories are those in ECR that hold policies, as the ends of their ARNs.
	Repositories []string
}

// A function is a component as the SAM template needs it.
type function struct {
	// ID begins the names of its resources.
	ID, Functions, Group string
	// Secret is the resource that holds its own secret, and Variable the setting that refers to it.
	Secret, Variable string
	// Credentials are the ARNs of the user's secrets that it may read.
	Credentials    []string
	Public, Ticks  bool
	TimeoutSeconds int
}

// Lambda gives a SAM template, the functions' files, a script that builds their binary, and the cluster's objects.
func (s *Spec) Lambda() (Files, error) {
	cluster, err := s.YAML(func(apply.Ref) (*unstructured.Unstructured, error) { return nil, nil })
	if err != nil {
		return nil, err
	}
	files := cluster.under(clusterFolder)
	maps.Copy(files, Files(s.Bundled.Common).under(codeFolder))
	maps.Copy(files, Files(s.Bundled.Provisioner).under(codeFolder))
	script, err := lambdaSources.ReadFile("lambda/build-bootstrap")
	if err != nil {
		return nil, err
	}
	helm := strings.NewReplacer("@HELM_MODULE@", artifact.HelmModule, "@HELM_VERSION@", artifact.HelmVersion)
	files["build-bootstrap"] = []byte(helm.Replace(string(script)))
	sam, err := template.ParseFS(lambdaSources, "lambda/template.yaml")
	if err != nil {
		return nil, err
	}
	text := bytes.NewBufferString(generated)
	err = sam.Execute(text, stackOf(s))
	files["template.yaml"] = text.Bytes()
	return files, err
}

func stackOf(s *Spec) stack {
	result := stack{Name: string(s.derived.Name), Admits: s.HasWebhooks()}
	for _, r := range slices.Sorted(maps.Keys(s.derived.Components)) {
		f := functionOf(r, s.derived.Components[r], s.module.Config, s.Bundled.Credentials(r == provisioner))
		result.Functions = append(result.Functions, f)
		result.Ticks = result.Ticks || f.Ticks
	}
	repositories := sets.New[string]()
	for _, source := range s.module.Config.Policies {
		if repository, inECR := bundle.ECRRepository(source); inECR {
			repositories.Insert(repository)
		}
	}
	result.Repositories = sets.List(repositories)

	// Checking the webhooks' rules costs a cold start two calls to the cluster, so it is done only where the policies can change.
	switch {
	case s.derived.Reloads && s.module.Config.Installation.Webhooks.UpdateRules:
		result.UpkeepRules = "update"
	case s.derived.Reloads:
		result.UpkeepRules = "report"
	}
	return result
}

func functionOf(r role, c *component, settings *config.Config, credentials []bundled.Credential) function {
	arns := sets.New[string]()
	for _, credential := range credentials {
		arns.Insert(secretARN(credential.Installed.SecretsManager))
	}
	f := function{
		Functions: c.Functions, Group: c.Subject.Name, Variable: "POSTERN_API_TOKEN_FROM", Credentials: sets.List(arns),
		Public: r != watcher && r != auditor, Ticks: c.serves("tick"),
		TimeoutSeconds: min(int(settings.RequestTimeout.Seconds())+timeoutMarginSeconds, maxTimeoutSeconds),
	}
	switch r {
	case admitter:
		f.Ticks = f.Ticks || settings.ReadsCluster()
		f.ID, f.Secret, f.Variable = "Admission", "WebhookSecret", "POSTERN_WEBHOOK_SECRET_FROM"
		f.TimeoutSeconds = settings.Installation.Webhooks.TimeoutSeconds + timeoutMarginSeconds
	case provisioner:
		f.ID, f.Secret = "Provisioning", "ApiToken"
	case watcher:
		f.ID, f.Secret = "Watcher", "WatcherToken"
	case auditor:
		f.ID, f.Secret = "Auditor", "AuditorToken"
	}
	return f
}

// secretARN gives the YAML for the ARN of what a reference names. Secrets Manager ends each with six characters of its own.
func secretARN(reference string) string {
	id, _, _ := strings.Cut(reference, "#")
	if strings.HasPrefix(id, "arn:") {
		return strconv.Quote(id)
	}
	return "!Sub " + strconv.Quote("arn:${AWS::Partition}:secretsmanager:${AWS::Region}:${AWS::AccountId}:secret:"+id+"-??????")
}
