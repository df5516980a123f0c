# The Deployment web depends on this Job, so it is not written until the Job has completed.
apiVersion: batch/v1
kind: Job
metadata:
  name: migrate
spec:
  backoffLimit: 2
  template:
    metadata:
      labels: {example.com/team: shop}
    spec:
      restartPolicy: Never
      containers:
        - name: migrate
          image: example.com/shop:{{ postern.shortSha }}
          args: [migrate]
