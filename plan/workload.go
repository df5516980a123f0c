package plan

import (
	"fmt"
	"maps"
	"slices"
	"strings"
)

func podSpecPath(it *item) []string {
	switch {
	case it.is("", "Pod"):
		return []string{"spec"}
	case it.is("batch", "CronJob"):
		return []string{"spec", "jobTemplate", "spec", "template", "spec"}
	}
	// Custom workloads, such as Argo's Rollout, keep their pods here too.
	return []string{"spec", "template", "spec"}
}

func (p *planner) rewritePod(it *item, moved addresses) {
	if it.is("batch", "Job") {
		p.remove(it, it.spec(), "spec", "ttlSecondsAfterFinished", "a Job that vanished would be run again")
	}
	path := podSpecPath(it)
	pod := mapAt(it.Content, path...)
	if pod["containers"] == nil {
		return
	}
	podField := strings.Join(path, ".")
	p.dropFinalizers(it, mapAt(it.Content, path[:len(path)-1]...), strings.TrimSuffix(podField, "spec"))
	for i, volume := range mapsAt(pod, "volumes") {
		p.freeClaimTemplate(it, mapAt(volume, "ephemeral", "volumeClaimTemplate"), fmt.Sprintf("%s.volumes[%d].ephemeral.volumeClaimTemplate.", podField, i))
	}
	for _, list := range []string{"initContainers", "containers"} {
		for i, container := range mapsAt(pod, list) {
			field := fmt.Sprintf("%s.%s[%d]", podField, list, i)
			p.replaceImage(it, container, field)
			if moved.followInContainer(container) {
				p.changed(it, field, addressesMoved)
			}
		}
	}
	for _, secret := range p.ImagePullSecrets {
		secrets := listAt(pod, "imagePullSecrets")
		if !slices.ContainsFunc(secrets, func(entry any) bool { named, _ := entry.(fields); return named["name"] == secret }) {
			pod["imagePullSecrets"] = append(secrets, fields{"name": secret})
			p.changed(it, podField+".imagePullSecrets", "%q added", secret)
		}
	}
}

func (p *planner) replaceImage(it *item, container fields, field string) {
	for _, name := range slices.Sorted(maps.Keys(p.Images)) {
		if imageName(name) != imageName(textAt(container, "image")) {
			continue
		}
		if image, err := p.expander.text(p.Images[name]); err != nil {
			p.invalid(it, field+".image", "images[%s]: %v", name, err)
		} else {
			p.replace(it, container, field, "image", image)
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
func (p *planner) yieldToAutoscaler(autoscaler *item) {
	if !autoscaler.is("autoscaling", "HorizontalPodAutoscaler") {
		return
	}
	target := mapAt(autoscaler.spec(), "scaleTargetRef")
	for _, it := range p.items {
		// Zero replicas is how an author turns the autoscaler off.
		if it.gvk.Kind == target["kind"] && it.name == target["name"] && it.spec()["replicas"] != int64(0) {
			p.remove(it, it.spec(), "spec", "replicas", autoscaler.id+" sets it")
		}
	}
}
