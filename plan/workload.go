package plan

import (
	"fmt"
	"strings"

	"postern.dev/postern/internal/kube/object"
)

// A podRewriter makes the environment's changes to Pods and to the pod templates of workloads.
type podRewriter struct {
	images      map[string]string
	pullSecrets []string
	moved       addresses
	expander    *expander
}

func (r podRewriter) rewrite(it *item) {
	if it.is("batch", "Job") {
		it.remove(it.spec(), "spec", "ttlSecondsAfterFinished", "a Job that vanished would be run again")
	}
	if it.is("batch", "CronJob") {
		dropFinalizers(it, object.Map(it.spec(), "jobTemplate"), "spec.jobTemplate.")
	}
	path := object.PodTemplatePath(it.gvk.GroupKind())
	template := object.Map(it.Content, path...)
	pod := object.Map(template, "spec")
	if pod["containers"] == nil {
		return
	}

	podField := strings.Join(append(path, "spec"), ".")
	dropFinalizers(it, template, strings.TrimSuffix(podField, "spec"))
	dropSystemPriority(it, pod, podField)
	for i, volume := range object.Maps(pod, "volumes") {
		field := fmt.Sprintf("%s.volumes[%d].ephemeral.volumeClaimTemplate.", podField, i)
		freeClaimTemplate(it, object.Map(volume, "ephemeral", "volumeClaimTemplate"), field)
	}
	for _, list := range []string{"initContainers", "containers"} {
		for i, container := range object.Maps(pod, list) {
			field := fmt.Sprintf("%s.%s[%d]", podField, list, i)
			r.replaceImage(it, container, field)
			r.moved.rewriteContainer(it, container, field)
		}
	}
	for _, secret := range r.pullSecrets {
		if !hasEntry(pod, "imagePullSecrets", "name", secret) {
			pod["imagePullSecrets"] = append(object.List(pod, "imagePullSecrets"), fields{"name": secret})
			it.changed(podField+".imagePullSecrets", "%q added", secret)
		}
	}
}

// dropSystemPriority removes the classes that Kubernetes keeps for its own pods. The apiserver fills in priority
// from the class, and refuses a pod that has another number.
func dropSystemPriority(it *item, pod fields, path string) {
	if strings.HasPrefix(object.String(pod, "priorityClassName"), "system-") {
		it.remove(pod, path, "priorityClassName", "it could evict any other pod in the cluster")
		it.remove(pod, path, "priority", "it belongs to the priority class")
	}
}

func (r podRewriter) replaceImage(it *item, container fields, field string) {
	for _, name := range sortedKeys(r.images) {
		if imageName(name) != imageName(object.String(container, "image")) {
			continue
		}
		if image, err := r.expander.text(r.images[name]); err != nil {
			it.invalid(field+".image", "images[%s]: %v", name, err)
		} else {
			it.replace(container, field, "image", image)
		}
		return
	}
}

// imageName drops the tag, the digest, and the parts that Docker Hub implies.
func imageName(image string) string {
	image, _, _ = strings.Cut(image, "@")
	if colon := strings.LastIndexByte(image, ':'); colon > strings.LastIndexByte(image, '/') {
		image = image[:colon]
	}
	return strings.TrimPrefix(strings.TrimPrefix(image, "docker.io/"), "library/")
}

// yieldToAutoscaler stops each apply from undoing what an autoscaler chose.
func yieldToAutoscaler(autoscaler *item, items []*item) {
	if !autoscaler.is("autoscaling", "HorizontalPodAutoscaler") {
		return
	}
	target := object.Map(autoscaler.spec(), "scaleTargetRef")
	for _, it := range items {
		// Zero replicas is how an author turns the autoscaler off.
		if it.gvk.Kind == target["kind"] && it.name == target["name"] && it.spec()["replicas"] != int64(0) {
			it.remove(it.spec(), "spec", "replicas", autoscaler.id+" sets it")
		}
	}
}
