# The finalizer keeps a teardown from finishing.
apiVersion: v1
kind: ConfigMap
metadata: {name: held, finalizers: [example.com/hold]}
