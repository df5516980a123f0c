apiVersion: apps/v1
kind: Deployment
metadata: {name: web, labels: {weight: heavy}}
spec:
  selector: {matchLabels: {app: web}}
  template:
    metadata: {labels: {app: web}}
    spec:
      containers: [{name: app, image: "example.com/app:latest"}, {name: proxy, image: "example.com/proxy:1"}]
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: old, labels: {legacy: "true", weight: "20"}}
spec:
  selector: {matchLabels: {app: old}}
  template:
    metadata: {labels: {app: old}}
    spec:
      containers: [{name: app, image: "example.com/app:1"}]
---
apiVersion: v1
kind: Pod
metadata: {name: single, namespace: shop}
spec:
  containers: [{name: app, image: "example.com/app:latest"}]
---
apiVersion: v1
kind: Pod
metadata: {name: debug}
spec:
  containers: [{name: shell, image: "example.com/shell:latest"}]
---
apiVersion: v1
kind: Service
metadata: {name: door, namespace: shop}
spec: {type: NodePort, ports: [{port: 80}]}
