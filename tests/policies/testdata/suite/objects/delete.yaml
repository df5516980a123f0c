apiVersion: admission.k8s.io/v1beta1
kind: AdmissionReview
request:
  operation: DELETE
  oldObject:
    apiVersion: v1
    kind: ConfigMap
    metadata: {name: kept, namespace: shop, labels: {owner: a, team: b, keep: "true"}}
