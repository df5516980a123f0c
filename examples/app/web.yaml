apiVersion: v1
kind: ConfigMap
metadata:
  name: web
data:
  GREETING: "Preview of {{ postern.repo }}#{{ postern.pr }}"
  CACHE_URL: redis://cache:6379
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: web
  annotations:
    postern.dev/depends-on: Job/migrate
spec:
  replicas: 2
  selector:
    matchLabels: {app: web}
  template:
    metadata:
      labels: {app: web, example.com/team: shop}
    spec:
      containers:
        - name: web
          image: example.com/shop:{{ postern.shortSha }}
          envFrom:
            - configMapRef: {name: web}
          ports:
            - {name: http, containerPort: 8080}
          readinessProbe:
            httpGet: {path: /healthz, port: http}
---
apiVersion: v1
kind: Service
metadata:
  name: web
spec:
  selector: {app: web}
  ports:
    - {name: http, port: 80, targetPort: http}
---
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata:
  name: web
spec:
  rules:
    - host: "{{ postern.namespace }}.preview.example.com"
      http:
        paths:
          - path: /
            pathType: Prefix
            backend:
              service: {name: web, port: {name: http}}
