apiVersion: cli.kyverno.io/v1alpha1
kind: Context
metadata: {name: context}
spec:
  resources:
    - {apiVersion: v1, kind: ConfigMap, metadata: {name: limits, namespace: prod}, data: {replicas: "3"}}
    - {apiVersion: v1, kind: ConfigMap, metadata: {name: limits, namespace: dev}, data: {replicas: "9"}}
  images:
    - {image: "registry.example.com/shop/web:1.2", config: {config: {User: root}}}
