package typecheck_test

import (
	"os"
	"strings"
	"testing"

	"postern.dev/postern/internal/document"
	"postern.dev/postern/internal/fault"
	"postern.dev/postern/internal/kube/typecheck"
	"postern.dev/postern/plan"
)

func check(text string) (typecheck.Problems, error) {
	documents, err := document.Objects("app.yaml", []byte(text))
	var declarations []plan.Declaration
	for _, doc := range documents {
		origin := plan.Origin{File: "app.yaml", Line: doc.Line, FieldLine: doc.LineOfField}
		declarations = append(declarations, plan.Declaration{ID: "it", Props: doc.Object().Object, Origin: origin})
	}
	return typecheck.Check(declarations), err
}

func object(apiVersion, kind, rest string) string {
	return "apiVersion: " + apiVersion + "\nkind: " + kind + "\nmetadata: {name: it, creationTimestamp: null}\n" + rest
}

func container(fields string) string {
	return object("v1", "Pod", "spec:\n  containers:\n    - name: first\n    - "+fields)
}

func TestEachProblemHasItsLineAndNoValue(t *testing.T) {
	const second, quantity = "app.yaml:7: it: spec.containers[1].", ": must be a quantity, such as 500m or 128Mi"
	for _, test := range []struct{ text, want string }{
		{container("{ports: [{containerPort: 80.0}], env: null, resources: {limits: {cpu: 0.5, memory: 1Gi}}, " +
			"livenessProbe: {httpGet: {port: http}}}"), ""},
		{object("v1", "Secret", "data: {empty: '', none: null, text: aGk=}"), ""},
		{object("v1", "Service", "status: {anything: 1}"), ""},
		{object("example.com/v1", "Pod", "spec: anything"), ""},
		{object("apps/v1", "Deployment", "spec:\n  replicas: \"2\""),
			"app.yaml:5: it: spec.replicas: must be a number, without quotes; a variable needs '| int'"},
		{object("apps/v1", "Deployment", "spec: {replicas: 1.5}"), "app.yaml:4: it: spec.replicas: must be a whole number that fits an int32"},
		{object("autoscaling/v2", "HorizontalPodAutoscaler", "spec: {maxReplicas: 4294967296}"),
			"app.yaml:4: it: spec.maxReplicas: must be a whole number that fits an int32"},
		{object("policy/v1", "PodDisruptionBudget", "spec: {minAvailable: true}"),
			"app.yaml:4: it: spec.minAvailable: must be a whole number or a string"},
		{object("v1", "Secret", "stringData:\n  pin.txt: 73190462\ndata: {key: hunter2}"),
			"app.yaml:6: it: data[key]: must be base64\napp.yaml:5: it: stringData[pin.txt]: must be a string; quote it"},
		{container("Image: nginx"), second + "Image: Kubernetes " + typecheck.Release + " has no such field"},
		{container("image: {name: nginx}"), second + "image: must be a string"},
		{container("command: run"), second + "command: must be a list"},
		{container("env: [A=1]"), second + "env[0]: must be a map"},
		{container("tty: 'true'"), second + "tty: must be true or false, without quotes"},
		{container("resources: {limits: {memory: 1GB}}"), second + "resources.limits[memory]" + quantity},
		{container("resources: {limits: {cpu: '1e-2000000000'}}"), second + "resources.limits[cpu]" + quantity},
	} {
		problems, err := check(test.text)
		if err != nil {
			t.Fatal(err)
		}
		switch err := problems.Err(); {
		case err == nil && test.want == "":
		case err == nil || err.Error() != test.want || fault.KindOf(err) != fault.Invalid:
			t.Errorf("%s\ngot  %v\nwant %s", test.text, err, test.want)
		}
	}
}

func TestALaterKubernetesMayKnowAField(t *testing.T) {
	problems, err := check(container("{invented: true, image: 1}"))
	for version, want := range map[string]int{"v1.30.4-eks-a737599": 2, "v" + typecheck.Release + ".9": 2, "v1.100.0": 1, "unheard of": 1} {
		if got := problems.On(version); len(got) != want || err != nil {
			t.Errorf("on %s the problems are %v (%v), want %d", version, got, err, want)
		}
	}
}

func TestTheReleaseIsThatOfTheTypes(t *testing.T) {
	modules, err := os.ReadFile("../../../go.mod")
	if want := "k8s.io/api v0" + strings.TrimPrefix(typecheck.Release, "1") + "."; err != nil || !strings.Contains(string(modules), want) {
		t.Errorf("go.mod lacks %q (%v): update Release", want, err)
	}
}

func FuzzCheck(f *testing.F) {
	f.Add(container("resources: {limits: {cpu: 1e3, memory: [1]}}"))
	f.Add(object("batch/v1", "CronJob", "spec: {jobTemplate: {spec: {template: {spec: {volumes: [{emptyDir: 1}]}}}}}"))
	f.Fuzz(func(t *testing.T, text string) {
		problems, _ := check(text)
		if err := problems.Err(); err != nil && !strings.HasPrefix(err.Error(), "app.yaml:") {
			t.Errorf("%v names no line", err)
		}
	})
}
