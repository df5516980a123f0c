apiVersion: v1
kind: ConfigMap
metadata: {name: settings}
data: {greeting: héllo, commit: "{{ postern.sha }}"}
---
apiVersion: v1
kind: Secret
metadata: {name: password}
stringData: {password: only-for-this-test}
---
apiVersion: example.com/v1
kind: Database
metadata: {name: orders}
spec: {size: small}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: web
  annotations: {postern.dev/depends-on: Database/orders}
spec:
  selector: {matchLabels: {app: web}}
  template:
    metadata: {labels: {app: web}}
    spec:
      containers:
        - {name: app, image: "example.com/web:1"}
---
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata: {name: web}
spec:
  rules: [{host: shop.example.com}]
