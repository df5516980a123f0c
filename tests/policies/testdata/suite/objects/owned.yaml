apiVersion: v1
kind: ConfigMap
metadata: {name: owned, namespace: shop, labels: {owner: a, team: b}}
