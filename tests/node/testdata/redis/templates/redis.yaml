{{- $password := randAlphaNum 20 }}
apiVersion: v1
kind: Secret
metadata:
  name: redis
stringData:
  password: {{ quote $password }}
---
apiVersion: v1
kind: Service
metadata:
  name: redis
spec:
  selector: {app: redis}
  ports: [{port: 6379}]
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: redis
spec:
  selector:
    matchLabels: {app: redis}
  template:
    metadata:
      labels: {app: redis}
      # The data is in memory alone, so a new checksum would lose it.
      annotations: {checksum/password: {{ sha256sum $password | quote }}}
    spec:
      containers:
        - name: redis
          image: localhost/redis:1
          env: [{name: PASSWORD, valueFrom: {secretKeyRef: {name: redis, key: password}}}]
          args: [--requirepass, $(PASSWORD), --save, ""]
          readinessProbe: {tcpSocket: {port: 6379}, periodSeconds: 1}
