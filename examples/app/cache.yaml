apiVersion: apps/v1
kind: Deployment
metadata:
  name: cache
spec:
  selector:
    matchLabels: {app: cache}
  template:
    metadata:
      labels: {app: cache, example.com/team: shop}
    spec:
      containers:
        - name: redis
          image: redis:8-alpine
          ports:
            - {name: redis, containerPort: 6379}
---
apiVersion: v1
kind: Service
metadata:
  name: cache
spec:
  selector: {app: cache}
  ports:
    - {name: redis, port: 6379}
