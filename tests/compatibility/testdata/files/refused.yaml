# The apiserver refuses this port, so the environment's record keeps a problem.
apiVersion: v1
kind: Service
metadata: {name: refused}
spec:
  ports: [{port: 70000}]
