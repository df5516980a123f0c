package main

import (
	"context"
	"errors"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"postern.dev/postern/kubeclient"
)

func (d *demo) createPod(ctx context.Context, name string, security *corev1.SecurityContext) (*corev1.Pod, error) {
	return kubeclient.For[*corev1.Pod](d.cluster, kubeclient.Pods).In(metav1.NamespaceDefault).Create(ctx, &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Name: name},
		Spec:       corev1.PodSpec{Containers: []corev1.Container{{Name: name, Image: "nginx", SecurityContext: security}}},
	})
}

func (d *demo) denyPod(ctx context.Context) error {
	fmt.Println("Creating the pod intruder, with securityContext.privileged: true")
	_, err := d.createPod(ctx, "intruder", &corev1.SecurityContext{Privileged: new(true)})
	switch {
	case err == nil:
		return errors.New("the privileged pod was admitted")
	case !apierrors.IsForbidden(err):
		return err
	}
	fmt.Println("The apiserver says:", err)
	return nil
}

func (d *demo) mutatePod(ctx context.Context) error {
	fmt.Println("Creating the pod plain, with no labels")
	pod, err := d.createPod(ctx, "plain", nil)
	if err != nil {
		return err
	}
	if len(pod.Labels) == 0 {
		return errors.New("the plain pod came back unchanged")
	}
	fmt.Println("It comes back with the label", labels.Set(pod.Labels))
	return nil
}
