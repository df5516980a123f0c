package bench_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/yaml"

	"postern.dev/postern/internal/fault/must"
	"postern.dev/postern/internal/sandbox/programs"
	"postern.dev/postern/internal/sandbox/sandboxtest"
	"postern.dev/postern/tests/bench/results"
	"postern.dev/postern/tests/harness"
)

func BenchmarkBesideGatekeeper(b *testing.B) {
	program := sandboxtest.Program(b, programs.Gatekeeper)
	forgetPages(b, program, harness.Binary(b))
	cluster, _ := sandboxtest.Private(b)
	reviews, policies := podReviews(b, cluster), podConstraints(b)
	installInto(b, cluster, policies)

	var peer, ours *webhook
	postern := harness.New(b)
	folder := filepath.Dir(postern.WriteFile(b, "policies/all.json", encode(b, policies)))
	startUp := func(server **webhook, start func() *webhook) float64 {
		return median(starts, func(i int) float64 {
			if i > 0 {
				(*server).process.Kill()
			}
			return milliseconds(func() { *server = start() })
		})
	}
	ownStart := startUp(&ours, func() *webhook { return validator(postern.Serve(b, "--policies", folder)) })
	peerStart := startUp(&peer, func() *webhook { return gatekeeper(b, cluster) })

	agree(b, peer, ours, reviews)
	beside := comparison{peer: "Gatekeeper " + builtVersion(b, program), work: fmt.Sprintf("%d constraints on pods", len(policies)/2)}
	cpu := func(id, measure string, everyPodNew bool) {
		theirs, own := peer.cpuPerReview(b, reviews, everyPodNew), ours.cpuPerReview(b, reviews, everyPodNew)
		beside.report(b, id, measure, results.Microseconds, theirs, own)
	}
	cpu("gatekeeper-new", "CPU a review, every pod new", true)
	cpu("gatekeeper-replicas", fmt.Sprintf("CPU a review, replicas of %d pods", podFamily), false)
	beside.report(b, "gatekeeper-start", "Time from start to ready", results.Milliseconds, peerStart, ownStart)
	beside.report(b, "gatekeeper-memory", "Peak memory", results.MiB, peakMiB(b, peer.process), peakMiB(b, ours.process))
}

func read(b *testing.B, path ...string) []*unstructured.Unstructured {
	text, err := os.ReadFile(filepath.Join(path...))
	must.Succeed(b, err)
	return parse(b, filepath.Join(path...), text)
}

func encode(b *testing.B, objects []*unstructured.Unstructured) string {
	text, err := json.Marshal(map[string]any{"apiVersion": "v1", "kind": "List", "items": objects})
	must.Succeed(b, err)
	return string(text)
}

// podConstraints gives templates and their constraints, each on all Pods: the
// library's if GATEKEEPER_LIBRARY names a checkout, and otherwise our own.
func podConstraints(b *testing.B) []*unstructured.Unstructured {
	objects := read(b, "testdata", "constraints.yaml")
	if root := os.Getenv("GATEKEEPER_LIBRARY"); root != "" {
		objects = libraryConstraints(b, root)
	}
	for _, object := range objects {
		if object.GetKind() != "ConstraintTemplate" {
			pods := map[string]any{"kinds": []any{map[string]any{"apiGroups": []any{""}, "kinds": []any{"Pod"}}}}
			must.Succeed(b, unstructured.SetNestedField(object.Object, pods, "spec", "match"))
		}
	}
	return objects
}

// libraryConstraints takes the first constraint of each suite, if it covers Pods.
func libraryConstraints(b *testing.B, root string) (objects []*unstructured.Unstructured) {
	suites, err := filepath.Glob(filepath.Join(root, "library", "*", "*", "suite.yaml"))
	must.Succeed(b, err)
	for _, path := range suites {
		var suite struct {
			Tests []struct{ Template, Constraint string }
		}
		text, err := os.ReadFile(path)
		must.Succeed(b, errors.Join(err, yaml.Unmarshal(text, &suite)))
		folder, first := filepath.Dir(path), suite.Tests[0]
		constraint := read(b, folder, first.Constraint)
		kinds, _, _ := unstructured.NestedFieldNoCopy(constraint[0].Object, "spec", "match", "kinds")
		// That template's Rego fails on a container with two probes, where Gatekeeper would normally run its CEL.
		if slices.Contains(strings.FieldsFunc(fmt.Sprint(kinds), isSeparator), "Pod") && filepath.Base(folder) != "host-probes-lifecycle" {
			objects = slices.Concat(objects, read(b, folder, first.Template), constraint)
		}
	}
	return objects
}

func isSeparator(r rune) bool { return strings.ContainsRune("[] ", r) }

// installInto stores the policies in the cluster, for which a Gatekeeper has to make each constraint's CRD.
func installInto(b *testing.B, cluster *sandboxtest.Cluster, policies []*unstructured.Unstructured) {
	installer := harness.InstallGatekeeper(b, cluster)
	defer installer.Process.Kill()
	installer.Apply(b, policies...)
}

// gatekeeper runs with Rego only, which is its faster mode on this work.
func gatekeeper(b *testing.B, cluster *sandboxtest.Cluster) *webhook {
	peer := harness.StartGatekeeper(b, cluster, "--operation=webhook", "--enable-k8s-native-validation=false")
	return newWebhook(peer.URL+"/v1/admit", peer.Certificate.Trust(), peer.Process)
}
