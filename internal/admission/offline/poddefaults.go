package offline

import (
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/api/resource"
)

func containers(spec fields) []fields {
	return slices.Concat(children(spec, "initContainers"), children(spec, "containers"))
}

// defaultPod adds what a Pod gets and a template does not.
func defaultPod(spec fields) {
	defaultPodSpec(spec)
	fill(spec, fields{"serviceAccountName": spec["serviceAccount"]})
	fill(spec, fields{"enableServiceLinks": true, "serviceAccountName": "default"})
	for _, container := range containers(spec) {
		if resources := child(container, "resources"); len(child(resources, "limits")) > 0 {
			fill(ensure(resources, "requests"), child(resources, "limits"))
		}
		for _, port := range children(container, "ports") {
			if spec["hostNetwork"] == true {
				fill(port, fields{"hostPort": port["containerPort"]})
			}
		}
	}
}

func defaultPodSpec(spec fields) {
	fill(spec, fields{
		"restartPolicy": "Always", "dnsPolicy": "ClusterFirst", "schedulerName": "default-scheduler",
		"securityContext": fields{}, "terminationGracePeriodSeconds": int64(30),
	})
	for _, container := range slices.Concat(containers(spec), children(spec, "ephemeralContainers")) {
		defaultContainer(container)
	}
	for _, volume := range children(spec, "volumes") {
		if _, named := volume["name"]; len(volume) == 0 || named && len(volume) == 1 {
			volume["emptyDir"] = fields{}
		}
		fill(child(volume, "hostPath"), fields{"type": ""})
		for _, source := range []string{"configMap", "secret", "downwardAPI", "projected"} {
			fill(child(volume, source), fields{"defaultMode": int64(0o644)})
		}
	}
}

func defaultContainer(container fields) {
	image, _ := container["image"].(string)
	fill(container, fields{
		"imagePullPolicy": pullPolicy(image), "resources": fields{},
		"terminationMessagePath": "/dev/termination-log", "terminationMessagePolicy": "File",
	})
	for _, port := range children(container, "ports") {
		fill(port, fields{"protocol": "TCP"})
	}
	for _, variable := range children(container, "env") {
		fill(descend(variable, "valueFrom", "fieldRef"), fields{"apiVersion": "v1"})
	}
	for _, name := range []string{"livenessProbe", "readinessProbe", "startupProbe"} {
		probe := child(container, name)
		fill(probe, fields{"timeoutSeconds": int64(1), "periodSeconds": int64(10), "successThreshold": int64(1), "failureThreshold": int64(3)})
		fill(child(probe, "httpGet"), fields{"path": "/", "scheme": "HTTP"})
	}
	for _, name := range []string{"limits", "requests"} {
		amounts := descend(container, "resources", name)
		for name, amount := range amounts {
			if quantity, err := resource.ParseQuantity(fmt.Sprint(amount)); err == nil {
				amounts[name] = quantity.String()
			}
		}
	}
}

// pullPolicy is Always for the tag latest, which an image with neither tag nor digest also has.
func pullPolicy(image string) string {
	name, _, pinned := strings.Cut(image, "@")
	_, tag, tagged := strings.Cut(name[strings.LastIndex(name, "/")+1:], ":")
	if tag == "latest" || !tagged && !pinned && image != "" {
		return "Always"
	}
	return "IfNotPresent"
}
