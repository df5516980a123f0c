package installer

import (
	"context"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"postern.dev/postern/infra"
	"postern.dev/postern/infra/artifact"
	"postern.dev/postern/internal/fault"
	"postern.dev/postern/kubeclient"
)

// checkUpgrade refuses a run that seems to have been started without the install's settings.
// It would take rights and policies from a working install, and put nothing in their place.
func (in Installer) checkUpgrade(ctx context.Context, spec *infra.Spec, installed []*unstructured.Unstructured) error {
	// Accounts are written before bindings and removed after them, so this also holds after a run that stopped halfway.
	inPods := len(ofType(installed, accountType)) > 0
	onLambda := !inPods && len(ofType(installed, clusterBindingType)) > 0
	const move = "to move it, tear down its environments and uninstall it first"
	switch {
	case inPods && spec.OnLambda():
		return fault.Conflict.Errorf("the module %s runs in pods, so leave out --lambda; %s", in.Module, move)
	case onLambda && !spec.OnLambda():
		return fault.Conflict.Errorf("the module %s runs on Lambda, so add --lambda; %s", in.Module, move)
	case spec.NamesImage():
		return nil
	}

	deployments := kubeclient.For[*appsv1.Deployment](in.Client, kubeclient.Deployments)
	for _, object := range ofType(installed, deploymentType) {
		live, err := deployments.In(object.GetNamespace()).Get(ctx, object.GetName())
		if err != nil {
			return err
		}
		for _, container := range live.Spec.Template.Spec.Containers {
			if container.Name == "postern" && !strings.HasPrefix(container.Image, artifact.ImageName("")) {
				return fault.Conflict.Errorf("Deployment/%s runs %s, and now no image is set; an upgrade reuses no setting, "+
					"so give it the install's postern.yaml or flags again", live.Name, container.Image)
			}
		}
	}
	return nil
}
