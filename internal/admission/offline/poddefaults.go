package offline

import (
	"fmt"
	"strings"

	"k8s.io/apimachinery/pkg/api/resource"

	"postern.dev/postern/internal/kube/object"
)

// defaultPod adds what a Pod gets and a template does not.
func defaultPod(spec fields) {
	defaultPodSpec(spec)
	setDefaults(spec, fields{"serviceAccountName": spec["serviceAccount"]})
	setDefaults(spec, fields{"enableServiceLinks": true, "serviceAccountName": "default"})
	for _, container := range containers(spec, "initContainers", "containers") {
		if limits := object.Map(container, "resources", "limits"); len(limits) > 0 {
			setDefaults(object.EnsureMap(object.Map(container, "resources"), "requests"), limits)
		}
		for _, port := range object.Maps(container, "ports") {
			if spec["hostNetwork"] == true {
				setDefaults(port, fields{"hostPort": port["containerPort"]})
			}
		}
	}
}

func defaultPodSpec(spec fields) {
	setDefaults(spec, fields{
		"restartPolicy": "Always", "dnsPolicy": "ClusterFirst", "schedulerName": "default-scheduler",
		"securityContext": fields{}, "terminationGracePeriodSeconds": int64(30),
	})
	for _, container := range containers(spec, "initContainers", "containers", "ephemeralContainers") {
		defaultContainer(container)
	}
	for _, volume := range object.Maps(spec, "volumes") {
		if _, named := volume["name"]; len(volume) == 0 || named && len(volume) == 1 {
			volume["emptyDir"] = fields{}
		}
		setDefaults(object.Map(volume, "hostPath"), fields{"type": ""})
		for _, source := range []string{"configMap", "secret", "downwardAPI", "projected"} {
			setDefaults(object.Map(volume, source), fields{"defaultMode": int64(0o644)})
		}
	}
}

func containers(spec fields, lists ...string) (all []fields) {
	for _, list := range lists {
		for _, container := range object.Maps(spec, list) {
			all = append(all, container)
		}
	}
	return all
}

func defaultContainer(container fields) {
	image, _ := container["image"].(string)
	setDefaults(container, fields{
		"imagePullPolicy": pullPolicy(image), "resources": fields{},
		"terminationMessagePath": "/dev/termination-log", "terminationMessagePolicy": "File",
	})
	for _, port := range object.Maps(container, "ports") {
		setDefaults(port, fields{"protocol": "TCP"})
	}
	for _, variable := range object.Maps(container, "env") {
		setDefaults(object.Map(variable, "valueFrom", "fieldRef"), fields{"apiVersion": "v1"})
	}
	for _, name := range []string{"livenessProbe", "readinessProbe", "startupProbe"} {
		probe := object.Map(container, name)
		setDefaults(probe, fields{"timeoutSeconds": int64(1), "periodSeconds": int64(10)})
		setDefaults(probe, fields{"successThreshold": int64(1), "failureThreshold": int64(3)})
		setDefaults(object.Map(probe, "httpGet"), fields{"path": "/", "scheme": "HTTP"})
	}
	for _, name := range []string{"limits", "requests"} {
		amounts := object.Map(container, "resources", name)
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
