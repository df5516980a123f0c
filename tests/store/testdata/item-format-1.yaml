# An item as format 1 stores it. Every later release must read this file as it is.
apiVersion: v1
kind: ConfigMap
metadata:
  name: foo.0df1d3b2c5765f4784e3ad4afefd2536
  labels:
    postern.dev/module: MODULE
    postern.dev/store: foo
    postern.dev/expires: "4102444800"
  annotations:
    postern.dev/format: "1"
    postern.dev/expires-at: "2100-01-01T00:00:00.5Z"
    postern.dev/write: J5WGIZLSEBTG64TNMF2CAMJAEE
data:
  key: https://example.com/a-b
binaryData:
  value: /wBvbGQ=
