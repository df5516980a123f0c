package install_test

import (
	"archive/zip"
	"encoding/json"
	"errors"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"runtime"
	"strings"
	"testing"

	"go.yaml.in/yaml/v3"

	"postern.dev/postern/internal/fault/must"
	"postern.dev/postern/internal/sandbox/programs"
	"postern.dev/postern/internal/sandbox/sandboxtest"
	"postern.dev/postern/kubeclient"
	"postern.dev/postern/tests/harness"
)

// A stack is the part of template.yaml that decides how a function runs. A !Ref or a !Sub reads as its argument.
type stack struct {
	Resources map[string]resource[properties] `yaml:"Resources"`
}

type resource[T any] struct {
	Properties T `yaml:"Properties"`
}

type properties struct {
	Environment      map[string]map[string]yaml.Node           `yaml:"Environment"`
	Events           map[string]resource[map[string]yaml.Node] `yaml:"Events"`
	KubernetesGroups []string                                  `yaml:"KubernetesGroups"`
	Policies         yaml.Node                                 `yaml:"Policies"`
}

var readableSecret = regexp.MustCompile(`- !Ref (\w+)\n|:secret:(\S+)-\?{6}`)

// deploy gives a function as the stack has it: with the release's zip, its variables and its role.
func (s site) deploy(t *testing.T, aws *account, id string) (function harness.Postern, scheduledEvent string) {
	t.Helper()
	var template stack
	must.Succeed(t, yaml.Unmarshal([]byte(readFile(t, s.Dir, "aws", "template.yaml")), &template))

	policies, err := yaml.Marshal(new(template.Resources[id+"Role"].Properties.Policies))
	must.Succeed(t, err)
	var secrets []string
	for _, found := range readableSecret.FindAllStringSubmatch(string(policies), -1) {
		secrets = append(secrets, found[1]+found[2])
	}
	aws.addRole(id, secrets, template.Resources[id+"Access"].Properties.KubernetesGroups)

	function = harness.New(t).With("POSTERN_API_TOKEN", "").With("POSTERN_WEBHOOK_SECRET", "").
		With("AWS_ENDPOINT_URL", aws.services.URL).With("AWS_REGION", region).
		With("AWS_ACCESS_KEY_ID", id).With("AWS_SECRET_ACCESS_KEY", secretKeyOf(id)).With("AWS_SESSION_TOKEN", "a+session/token=")
	parameters := strings.NewReplacer("ClusterName", clusterName, "ClusterEndpoint", aws.cluster.URL, "ClusterCA", aws.clusterCA(),
		"${", "", "}", "")
	for variable, value := range template.Resources[id].Properties.Environment["Variables"] {
		if value.Tag != "!If" { // there is no cache
			function = function.With(variable, parameters.Replace(value.Value))
		}
	}
	must.Succeed(t, os.CopyFS(function.Dir, os.DirFS(filepath.Join(s.Dir, "aws", "function"))))
	// The helm that is found can only be the package's.
	function = function.With("PATH", "/nowhere").With("LAMBDA_TASK_ROOT", filepath.Join(s.Dir, "unzipped"))
	function.Binary = filepath.Join(s.Dir, "unzipped", "bootstrap")
	return function, template.Resources[id].Properties.Events["Tick"].Properties["Input"].Value
}

func (s site) unzipBootstrap(t *testing.T) {
	archive, err := zip.OpenReader(filepath.Join(released(t), "postern_"+releasedVersion+"_lambda_"+runtime.GOARCH+".zip"))
	must.Succeed(t, err)
	defer func() { _ = archive.Close() }()
	must.Succeed(t, os.CopyFS(filepath.Join(s.Dir, "unzipped"), archive)) // which keeps only an execute bit that the zip has
}

func TestTheLambdaStack(t *testing.T) {
	t.Parallel()
	s := newSite(t, "policies: [builtin:baseline, hosts]\nforges: {hub: {kind: github, token: {env: HUB_TOKEN}}}")
	writeEverything(t, s.Postern, s.named)
	s.Run(t, "manifests", "--format", "lambda", "--out", "aws").Expect(t, 0, "which you create in Secrets Manager: "+s.name+"/HUB_TOKEN")
	s.unzipBootstrap(t)
	aws := newAccount(t, s.Cluster)
	aws.putSecret("ApiToken", "first-token")
	aws.putSecret("WebhookSecret", "first-secret")
	aws.putSecret(s.name+"/HUB_TOKEN", "hunter2")

	// The apiserver trusts no address on this machine, so the install rightly stops short of the webhooks.
	sandboxtest.Eventually(t, func() error {
		result := s.With("POSTERN_WEBHOOK_SECRET", "first-secret").
			Run(t, "install", "--lambda", "--admission-url", aws.cluster.URL+"/", "--timeout=1s").Expect(t, 3)
		return refusal(errors.New(result.Stderr), aws.cluster.URL+"/v1/validate/***?timeout=10s\": tls: failed to verify certificate")
	})
	s.expectNoWebhooks(t)

	t.Run("provisioning works across cold starts", func(t *testing.T) {
		t.Parallel()
		function, schedule := s.deploy(t, aws, "Provisioning")
		lambda := function.Lambda(t)
		lambda.Token = "first-token"
		lambda.Call(t, http.MethodPost, "/v1/validate/first-secret", "{}").Expect(t, http.StatusNotFound)
		made := provision(t, lambda.Endpoint, "", exampleApp(t))
		if made.Status != "provisioning" {
			t.Fatalf("want it to wait for its migration, got %v", made)
		}
		tick := func() {
			lambda.Restart(t)
			must.Succeed(t, refusal(errors.New(lambda.Invoke(t, schedule)), `"ok":true`))
		}
		awaitStatus(t, lambda.Endpoint, made.ID, "ready", tick)
		lambda.Call(t, http.MethodGet, "/v1/doctor", nil).Expect(t, http.StatusOK, `"may use namespaces","ok":true`)

		chart := map[string]string{
			"Chart.yaml":       "{apiVersion: v2, name: shop, version: 1.0.0}",
			"templates/a.yaml": "apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: {{ .Chart.Name }}-rendered\n",
		}
		rendered := provision(t, lambda.Endpoint, "", chart)
		must.Succeed(t, getting(kubeclient.ConfigMaps, rendered.Namespace, "shop-rendered")(t.Context(), s.Cluster.Client))

		aws.putSecret("ApiToken", "second-token")
		lambda.Restart(t)
		lambda.Call(t, http.MethodDelete, environments+"/"+made.ID, nil).Expect(t, http.StatusAccepted)
		lambda.Token = "second-token"
		awaitStatus(t, lambda.Endpoint, made.ID, "torn_down", tick)
	})

	t.Run("admission rotates its secret with overlap", func(t *testing.T) {
		t.Parallel()
		function, _ := s.deploy(t, aws, "Admission")
		lambda := function.Lambda(t)
		const review = `{"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview",
			"request": {"uid": "1", "operation": "CREATE", "namespace": "shop",
			"kind": {"group": "networking.k8s.io", "version": "v1", "kind": "Ingress"},
			"resource": {"group": "networking.k8s.io", "version": "v1", "resource": "ingresses"},
			"object": {"apiVersion": "networking.k8s.io/v1", "kind": "Ingress", "metadata": {"name": "a"},
				"spec": {"rules": [{"host": "free.example.com"}]}}}}`
		// The policy reads the cluster, so an answer without an error shows the role's token at work.
		lambda.Call(t, http.MethodPost, "/v1/validate/first-secret", review).Expect(t, http.StatusOK, `"allowed":true`)
		expectMetric(t, lambda, "postern_http_requests_total", map[string]string{"module": s.name, "function": "validate", "code": "200"})
		lambda.Call(t, http.MethodGet, environments, nil).Expect(t, http.StatusNotFound)

		aws.putSecret("WebhookSecret", "second-secret")
		aws.putSecret("WebhookSecret", "third-secret")
		lambda.Restart(t)
		for secret, status := range map[string]int{
			"first-secret": http.StatusUnauthorized, "second-secret": http.StatusOK, "third-secret": http.StatusOK,
		} {
			lambda.Call(t, http.MethodPost, "/v1/validate/"+secret, review).Expect(t, status)
		}
	})

	t.Run("neither starts without its secret", func(t *testing.T) {
		t.Parallel()
		for id, variable := range map[string]string{"Admission": "POSTERN_WEBHOOK_SECRET", "Provisioning": "POSTERN_API_TOKEN"} {
			function, _ := s.deploy(t, aws, id)
			function = function.With("AWS_LAMBDA_RUNTIME_API", strings.TrimPrefix(aws.services.URL, "http://"))
			function.With(variable+"_FROM", "").Run(t).Expect(t, 2, variable)
			other := map[string]string{"Admission": s.name + "/HUB_TOKEN", "Provisioning": "WebhookSecret"}[id]
			function.With(variable+"_FROM", "secretsManager:"+other).Run(t).Expect(t, 3, "AccessDenied")
		}
	})

	t.Run("the cluster's manifests are what install applies", func(t *testing.T) {
		t.Parallel()
		filled := strings.NewReplacer("${ADMISSION_HOST}", "function.invalid", "${WEBHOOK_SECRET}", "a").
			Replace(readFile(t, s.Dir, "aws", "cluster", "90-webhooks.yaml"))
		s.WriteFile(t, "aws/cluster/90-webhooks.yaml", filled)
		result := tool(t, s.Postern, programs.Kubectl).Run(t, "apply", "--server-side", "--dry-run=server", "--filename", "aws/cluster").
			Expect(t, 0, "validatingwebhookconfiguration")
		if strings.Contains(result.Stdout, "deployment") || strings.Contains(result.Stdout, "secret") {
			t.Errorf("nothing is to run in the cluster, got:\n%s", result.Stdout)
		}
	})
}

func expectMetric(t *testing.T, lambda *harness.Lambda, name string, dimensions map[string]string) {
	t.Helper()
	sandboxtest.Eventually(t, func() error { // the log is a pipe, and may lag behind the answer
		for line := range strings.Lines(lambda.Process.Output()) {
			var members map[string]any
			matches := json.Unmarshal([]byte(line), &members) == nil && members["_aws"] != nil && members[name] != nil
			for dimension, value := range dimensions {
				matches = matches && members[dimension] == value
			}
			if matches {
				return nil
			}
		}
		return errors.New("no line has the metric:\n" + lambda.Process.Output())
	})
}

func TestTheSAMTemplatePassesCfnLint(t *testing.T) {
	t.Parallel()
	p := harness.New(t)
	url, _ := bundleService(t)
	p.WriteFile(t, "postern.yaml", `forges: {hub: {kind: github, token: {env: TOKEN}, `+
		`secret: {secretsManager: "arn:aws:secretsmanager:eu-west-1:111122223333:secret:hub-AbCdEf#key"}}}`)
	p.Run(t, "manifests", "--format", "lambda", "--out", "both", "--policies", url).Expect(t, 0)
	p.Run(t, "manifests", "--format", "lambda", "--out", "admission", "--functions", "validate").Expect(t, 0)
	p.Run(t, "manifests", "--format", "lambda", "--out", "provisioning", "--functions", "provision,tick").Expect(t, 0)
	p.Binary = harness.Build(t, "examples/operator")
	p.Run(t, "manifests", "--format", "lambda", "--out", "watcher").Expect(t, 0)

	// In any other order SAM hashes the parameters' names, and not their values, so a new ClusterCA is never deployed.
	if !strings.Contains(readFile(t, p.Dir, "both", "template.yaml"), "Transform: [AWS::LanguageExtensions, AWS::Serverless-") {
		t.Error("the parameters are not filled in before SAM runs")
	}
	linter := tool(t, p, programs.CfnLint).With("HOME", os.Getenv("HOME")) // a Python version manager lives there
	linter.Run(t, "both/template.yaml", "admission/template.yaml", "provisioning/template.yaml", "watcher/template.yaml").Expect(t, 0)

	p.Binary = filepath.Join(p.Dir, "both", "build-bootstrap")
	p.Run(t, "riscv64", ".").Expect(t, 2, "arm64|amd64")
}
