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

	"postern.dev/postern/internal/kube/apply"
)

const (
	codeFolder, clusterFolder = "function", "cluster"
	// A call's own deadline comes first; this is Lambda's.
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

// Lambda gives a SAM template, the functions' code but for bootstrap, a script that builds that, and the cluster's objects.
func (d *Spec) Lambda() (Files, error) {
	cluster, err := d.YAML(func(apply.Ref) (*unstructured.Unstructured, error) { return nil, nil })
	if err != nil {
		return nil, err
	}
	files := cluster.under(clusterFolder)
	maps.Copy(files, d.payload.common.under(codeFolder))
	maps.Copy(files, d.payload.provisioning.under(codeFolder))
	if files["build-bootstrap"], err = lambdaSources.ReadFile("lambda/build-bootstrap"); err != nil {
		return nil, err
	}
	sam, err := template.ParseFS(lambdaSources, "lambda/template.yaml")
	if err != nil {
		return nil, err
	}
	text := bytes.NewBufferString(generated)
	err = sam.Execute(text, d.stack())
	files["template.yaml"] = text.Bytes()
	return files, err
}

func (d *Spec) stack() stack {
	s := stack{Name: string(d.derived.Name), Functions: d.functions(), Admits: d.HasWebhooks()}
	s.Ticks = slices.ContainsFunc(s.Functions, func(f function) bool { return f.Ticks })
	// Checking costs a cold start two calls to the cluster, so it is done only where the policies can change.
	switch {
	case d.derived.Reloads && d.module.Config.Installation.Webhooks.UpdateRules:
		s.UpkeepRules = "update"
	case d.derived.Reloads:
		s.UpkeepRules = "report"
	}
	return s
}

func (d *Spec) functions() []function {
	var all []function
	for _, r := range slices.Sorted(maps.Keys(d.derived.Components)) {
		c := d.derived.Components[r]
		f := function{
			Functions: c.Functions, Group: c.Subject.Name, Variable: "POSTERN_API_TOKEN_FROM", Public: r != watcher, Ticks: c.serves("tick"),
			TimeoutSeconds: min(int(d.module.Config.RequestTimeout.Seconds())+timeoutMarginSeconds, maxTimeoutSeconds),
		}
		switch r {
		case admitter:
			f.ID, f.Secret, f.Variable = "Admission", "WebhookSecret", "POSTERN_WEBHOOK_SECRET_FROM"
			f.TimeoutSeconds = d.module.Config.Installation.Webhooks.TimeoutSeconds + timeoutMarginSeconds
		case provisioner:
			f.ID, f.Secret = "Provisioning", "ApiToken"
		case watcher:
			f.ID, f.Secret = "Watcher", "WatcherToken"
		}
		for _, credential := range d.payload.credentialsOf(r) {
			f.Credentials = append(f.Credentials, secretARN(credential.Installed.SecretsManager))
		}
		f.Credentials = sortedSet(f.Credentials)
		all = append(all, f)
	}
	return all
}

// secretARN gives the YAML for the ARN of what a reference names. Secrets Manager ends each with six characters of its own.
func secretARN(reference string) string {
	id, _, _ := strings.Cut(reference, "#")
	if strings.HasPrefix(id, "arn:") {
		return strconv.Quote(id)
	}
	return "!Sub " + strconv.Quote("arn:${AWS::Partition}:secretsmanager:${AWS::Region}:${AWS::AccountId}:secret:"+id+"-??????")
}
