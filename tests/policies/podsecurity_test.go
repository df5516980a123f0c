package policies_test

import (
	"context"
	"maps"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/pod-security-admission/api"
	"k8s.io/pod-security-admission/policy"
	"sigs.k8s.io/yaml"

	"postern.dev/postern/internal/admission"
	"postern.dev/postern/internal/fault/must"
	"postern.dev/postern/policies/load"
)

// rulesByReason names our rule for each reason that Pod Security Admission gives.
var rulesByReason = map[string]string{
	"allowPrivilegeEscalation != false": "privilege-escalation",
	"forbidden AppArmor profile":        "apparmor",
	"forbidden AppArmor profiles":       "apparmor",
	"forbidden sysctls":                 "sysctls",
	"host namespaces":                   "host-namespaces",
	"hostPath volumes":                  "host-path",
	"hostPort":                          "host-ports",
	"hostProcess":                       "host-process",
	"non-default capabilities":          "capabilities",
	"privileged":                        "privileged",
	"probe or lifecycle host":           "host-probes",
	"procMount":                         "proc-mount",
	"restricted volume types":           "volumes",
	"runAsNonRoot != true":              "run-as-non-root",
	"runAsUser=0":                       "run-as-user",
	"seLinuxOptions":                    "selinux",
	"seccompProfile":                    "seccomp",
	"unrestricted capabilities":         "capabilities",
}

var levels = []api.Level{api.LevelBaseline, api.LevelRestricted}

func evaluatorOf(t testing.TB, sources ...string) *admission.Evaluator {
	t.Helper()
	loader := must.Get(load.New(context.Background(), load.Options{Sources: sources}))(t)
	return must.Get(admission.New(admission.Options{Policies: loader.Current}))(t)
}

func asObject(t *testing.T, pod *corev1.Pod) map[string]any {
	t.Helper()
	return must.Get(runtime.DefaultUnstructuredConverter.ToUnstructured(pod))(t)
}

// judgeAsIs leaves out defaults and mutation, so that both sides see the same pod.
func judgeAsIs(t *testing.T, evaluator *admission.Evaluator, object map[string]any) admission.Checked {
	t.Helper()
	return must.Get(evaluator.Check(t.Context(), []map[string]any{object}, admission.CheckOptions{Stored: true}))(t)[0]
}

func brokenRules(t *testing.T, checked admission.Checked) []string {
	t.Helper()
	broken := map[string]bool{}
	for _, finding := range checked.Findings {
		if finding.Error || !finding.Denies() {
			t.Fatalf("not a denial: %+v", finding)
		}
		broken[path.Base(finding.Policy)] = true
	}
	return slices.Sorted(maps.Keys(broken))
}

// reference gives the rules that Kubernetes' own implementation finds broken.
func reference(t *testing.T) func(api.Level, *corev1.Pod) []string {
	t.Helper()
	evaluator := must.Get(policy.NewEvaluator(policy.DefaultChecks(), nil))(t)
	return func(level api.Level, pod *corev1.Pod) []string {
		var broken []string
		for _, result := range evaluator.EvaluatePod(api.LevelVersion{Level: level, Version: api.MajorMinorVersion(1, 37)}, &pod.ObjectMeta,
			&pod.Spec) {
			if !result.Allowed {
				broken = append(broken, rulesByReason[result.ForbiddenReason])
			}
		}
		slices.Sort(broken)
		return broken
	}
}

func TestBuiltinSetsAgreeWithPodSecurityOnItsFixtures(t *testing.T) {
	t.Parallel()
	module := must.Get(exec.CommandContext(t.Context(), "go", "list", "-m", "-f", "{{.Dir}}", "k8s.io/pod-security-admission").Output())(t)
	expected, fixtures := reference(t), 0
	for _, level := range levels {
		evaluator := evaluatorOf(t, "builtin:"+string(level))
		folder := filepath.Join(strings.TrimSpace(string(module)), "test", "testdata", string(level), "v1.37")
		for _, file := range must.Get(filepath.Glob(filepath.Join(folder, "*", "*.yaml")))(t) {
			fixtures++
			var pod corev1.Pod
			if err := yaml.UnmarshalStrict(must.Get(os.ReadFile(file))(t), &pod); err != nil {
				t.Fatal(err)
			}
			checked := judgeAsIs(t, evaluator, asObject(t, &pod))
			if passes := filepath.Base(filepath.Dir(file)) == "pass"; checked.Allowed != passes {
				t.Errorf("%s: allowed is %t: %v", file, checked.Allowed, checked.Findings)
			}
			defaultVolumes(&pod)
			if diff := cmp.Diff(expected(level, &pod), brokenRules(t, checked)); diff != "" {
				t.Errorf("%s (-Kubernetes +Postern):\n%s", file, diff)
			}
		}
	}
	if fixtures != 148 {
		t.Errorf("found %d fixtures, want 148", fixtures)
	}
}

// defaultVolumes does what the apiserver does before any admission plugin sees the pod.
func defaultVolumes(pod *corev1.Pod) {
	for i, volume := range pod.Spec.Volumes {
		if volume.VolumeSource == (corev1.VolumeSource{}) {
			pod.Spec.Volumes[i].EmptyDir = &corev1.EmptyDirVolumeSource{}
		}
	}
}

func TestBuiltinSetsAgreeWithPodSecurityOnRandomPods(t *testing.T) {
	t.Parallel()
	expected := reference(t)
	decisive := map[string]bool{}
	for _, level := range levels {
		evaluator, allowed := evaluatorOf(t, "builtin:"+string(level)), 0
		for seed := range uint64(600) {
			pod := randomPod(seed)
			broken := brokenRules(t, judgeAsIs(t, evaluator, asObject(t, pod)))
			if diff := cmp.Diff(expected(level, pod), broken); diff != "" {
				t.Fatalf("%s (-Kubernetes +Postern):\n%s\n%s", level, diff, must.Get(yaml.Marshal(pod))(t))
			}
			for _, rule := range broken {
				decisive[rule] = true
			}
			if len(broken) == 0 {
				allowed++
			}
		}
		if allowed < 50 {
			t.Errorf("only %d random pods meet %s", allowed, level)
		}
	}
	for _, rule := range rulesByReason {
		if !decisive[rule] {
			t.Errorf("no random pod breaks %s", rule)
		}
	}
}

func TestEveryWorkloadIsJudgedAsItsPod(t *testing.T) {
	t.Parallel()
	evaluator := evaluatorOf(t, "builtin:restricted")
	for _, workload := range []struct{ apiVersion, kind, template string }{
		{"v1", "PodTemplate", "template"},
		{"v1", "ReplicationController", "spec.template"},
		{"apps/v1", "ReplicaSet", "spec.template"},
		{"apps/v1", "Deployment", "spec.template"},
		{"apps/v1", "StatefulSet", "spec.template"},
		{"apps/v1", "DaemonSet", "spec.template"},
		{"batch/v1", "Job", "spec.template"},
		{"batch/v1", "CronJob", "spec.jobTemplate.spec.template"},
	} {
		for seed := range uint64(15) {
			pod := asObject(t, randomPod(seed))
			var want, got []string
			for _, finding := range judgeAsIs(t, evaluator, pod).Findings {
				want = append(want, finding.Message+" at "+workload.template+"."+finding.Field)
			}
			object := map[string]any{"apiVersion": workload.apiVersion, "kind": workload.kind, "metadata": map[string]any{"name": "web"}}
			template := map[string]any{"metadata": pod["metadata"], "spec": pod["spec"]}
			if err := unstructured.SetNestedMap(object, template, strings.Split(workload.template, ".")...); err != nil {
				t.Fatal(err)
			}
			for _, finding := range judgeAsIs(t, evaluator, object).Findings {
				got = append(got, finding.Message+" at "+finding.Field)
			}
			if diff := cmp.Diff(want, got); diff != "" {
				t.Fatalf("%s, seed %d (-Pod +workload):\n%s", workload.kind, seed, diff)
			}
		}
	}
}

func TestHardenBreaksNoRuleAndHasNothingToAddASecondTime(t *testing.T) {
	t.Parallel()
	restricted, harden := evaluatorOf(t, "builtin:restricted"), evaluatorOf(t, "builtin:harden")
	mended := 0
	for seed := range uint64(150) {
		once := must.Get(harden.Check(t.Context(), []map[string]any{asObject(t, randomPod(seed))}, admission.CheckOptions{}))(t)[0]
		twice := must.Get(harden.Check(t.Context(), []map[string]any{once.Object}, admission.CheckOptions{}))(t)[0]
		if !once.Allowed || len(twice.Patch) > 0 {
			t.Fatalf("seed %d: findings %v, then the patch %s", seed, once.Findings, twice.Patch)
		}
		before, after := judgeAsIs(t, restricted, once.Defaulted), judgeAsIs(t, restricted, once.Object)
		for _, finding := range after.Findings {
			if !slices.Contains(before.Findings, finding) {
				t.Errorf("seed %d: hardening caused %s", seed, finding)
			}
		}
		if !before.Allowed && after.Allowed {
			mended++
		}
	}
	if mended == 0 {
		t.Error("hardening mended no pod")
	}
}
