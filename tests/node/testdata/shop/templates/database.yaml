apiVersion: apps/v1
kind: Deployment
metadata:
  name: database
spec:
  selector:
    matchLabels: {app: database}
  template:
    metadata:
      labels: {app: database}
    spec:
      containers:
        - name: redis
          image: {{ .Values.redisImage }}
          args: [--protected-mode, "no", --save, ""]
          readinessProbe: {tcpSocket: {port: 6379}, periodSeconds: 1}
---
apiVersion: v1
kind: Service
metadata:
  name: database
spec:
  selector: {app: database}
  ports: [{port: 6379}]
---
apiVersion: batch/v1
kind: Job
metadata:
  name: migrate
  annotations:
    postern.dev/depends-on: Deployment/database
spec:
  template:
    spec:
      restartPolicy: Never
      containers:
        - name: migrate
          image: {{ .Values.image }}
          env: [{name: STOCK, value: {{ quote .Values.stock }}}]
          command:
            - sh
            - -c
            - |
              sleep 3
              until printf 'SET stock "%s"\r\nQUIT\r\n' "$STOCK" | nc database 6379 | grep OK; do sleep 1; done
