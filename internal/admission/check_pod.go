package admission

import (
	"slices"
	"strings"
	"sync"

	"postern.dev/postern/internal/admission/offline"
	kubeobject "postern.dev/postern/internal/kube/object"
	"postern.dev/postern/policies"
)

// addPod adds what was found in a workload's Pod, unless the same policy has said the same of the workload.
func (c *Checked) addPod(pod Checked, path string) {
	own := c.Findings
	gist := sync.OnceValue(func() func(string) string { return withoutSubject(c.Object, pod.Defaulted, path) })
	for _, finding := range pod.Findings {
		same := func(f policies.Finding) bool {
			return f.Policy == finding.Policy && f.Action == finding.Action &&
				(f.Message == finding.Message || gist()(f.Message) == gist()(finding.Message))
		}
		if slices.ContainsFunc(own, same) {
			continue
		}
		finding.Field = fieldUnder(path, finding.Field)
		c.Findings = append(c.Findings, finding)
	}
	c.Excused = appendNew(c.Excused, pod.Excused)
	c.Matched = append(c.Matched, pod.Matched...)
}

// withoutSubject gives a function that takes out of a message whatever tells a workload from its Pod:
// the kind, the end of the Pod's name, and the path of the template.
func withoutSubject(workload, pod map[string]any, path string) func(string) string {
	podName := strings.ToLower(kubeobject.String(pod, "metadata", "name"))
	kind := strings.ToLower(kubeobject.String(workload, "kind"))
	replacer := strings.NewReplacer(podName, strings.TrimSuffix(podName, offline.PodSuffix), strings.ToLower(path)+".", "")
	kinds := strings.NewReplacer(kind, "", "workload", "", "pod", "")
	return func(message string) string { return kinds.Replace(replacer.Replace(strings.ToLower(message))) }
}
