package kubeclient_test

import (
	"context"
	"fmt"
	"log"

	corev1 "k8s.io/api/core/v1"

	"postern.dev/postern/kubeclient"
)

func Example() {
	config, err := kubeclient.Load("", "")
	if err != nil {
		log.Fatal(err)
	}
	client, err := kubeclient.New(config)
	if err != nil {
		log.Fatal(err)
	}
	pods := kubeclient.For[*corev1.Pod](client, kubeclient.Pods).In("shop")
	for pod, err := range pods.All(context.Background(), kubeclient.ListOptions{LabelSelector: "app=web"}) {
		if err != nil {
			log.Fatal(err)
		}
		fmt.Println(pod.Name, pod.Status.Phase)
	}
}

func ExampleResource_Path() {
	fmt.Println(kubeclient.Pods.Path("shop", "web", "log"))
	fmt.Println(kubeclient.Pods.Path("shop", ".."))
	// Output:
	// /api/v1/namespaces/shop/pods/web/log <nil>
	//  ".." is not a valid name
}
