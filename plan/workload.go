package plan

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
)

// serviceAddress matches the NAME.NAMESPACE.svc of a Service's DNS name.
var serviceAddress = regexp.MustCompile(`[a-z0-9-]+\.[a-z0-9-]+\.svc\b`)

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

func (p *planner) rewritePod(it *item, addresses map[string]string) {
	if it.is("batch", "Job") {
		p.remove(it, it.spec(), "spec", "ttlSecondsAfterFinished", "a Job that vanished would be run again")
	}
	path := podSpecPath(it)
	pod := mapAt(it.Content, path...)
	if pod["containers"] == nil {
		return
	}
	podField := strings.Join(path, ".")
	for _, list := range []string{"initContainers", "containers"} {
		for i, container := range mapsAt(pod, list) {
			field := fmt.Sprintf("%s.%s[%d]", podField, list, i)
			p.replaceImage(it, container, field)
			if followServices(container, addresses) {
				p.changed(it, field, "addresses of this environment's Services now name its namespace")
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

// serviceAddresses maps the DNS names that the Services had to those they have now.
func (p *planner) serviceAddresses() map[string]string {
	addresses := map[string]string{}
	for _, it := range p.items {
		if it.is("", "Service") && it.writtenFor != "" && it.writtenFor != p.Namespace {
			addresses[it.name+"."+it.writtenFor+".svc"] = it.name + "." + p.Namespace + ".svc"
		}
	}
	return addresses
}

// followServices keeps a container from calling the original of a Service that has moved.
func followServices(container fields, addresses map[string]string) (changed bool) {
	if len(addresses) == 0 {
		return false
	}
	follow := func(text string) string {
		return serviceAddress.ReplaceAllStringFunc(text, func(address string) string {
			if moved, ok := addresses[address]; ok {
				changed = true
				return moved
			}
			return address
		})
	}
	for _, variable := range mapsAt(container, "env") {
		if value, ok := variable["value"].(string); ok {
			variable["value"] = follow(value)
		}
	}
	for _, words := range [][]any{listAt(container, "command"), listAt(container, "args")} {
		for i, word := range words {
			if text, ok := word.(string); ok {
				words[i] = follow(text)
			}
		}
	}
	return changed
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
