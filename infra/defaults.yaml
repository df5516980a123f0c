# What an install has where postern.yaml says nothing. Scalar settings have their defaults in internal/config.
imagePullPolicy: IfNotPresent
admission:
  replicas: 2
  port: 8443
  terminationGracePeriodSeconds: &grace 45 # five seconds unready, then up to 32 for the calls in flight
  resources: &resources
    requests: {cpu: 100m, memory: 128Mi}
    limits: {memory: 512Mi}
  podSecurityContext: &pod
    runAsNonRoot: true
    seccompProfile: {type: RuntimeDefault}
  securityContext: &container
    allowPrivilegeEscalation: false
    readOnlyRootFilesystem: true
    capabilities: {drop: [ALL]}
provisioner:
  replicas: 1
  terminationGracePeriodSeconds: *grace
  resources:
    requests: {cpu: 100m, memory: 128Mi}
    limits: {memory: 1Gi}
  podSecurityContext: *pod
  securityContext: *container
watcher:
  replicas: 1
  terminationGracePeriodSeconds: *grace
  resources: *resources
  podSecurityContext: *pod
  securityContext: *container
auditor:
  replicas: 1
  terminationGracePeriodSeconds: *grace
  resources: *resources
  podSecurityContext: *pod
  securityContext: *container
redis:
  image: redis:8.2-alpine
  maxMemory: 192mb
  resources:
    requests: {cpu: 50m, memory: 64Mi}
    limits: {memory: 256Mi}
  podSecurityContext:
    runAsNonRoot: true
    runAsUser: 999 # the image's own, which it does not switch to unasked
    seccompProfile: {type: RuntimeDefault}
  securityContext: *container
