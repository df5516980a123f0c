{apiVersion: v1, kind: Namespace, metadata: {name: shop, labels: {tier: prod}}}
---
{apiVersion: v1, kind: Namespace, metadata: {name: unmutated}}
---
{apiVersion: v1, kind: Namespace, metadata: {name: unjudged}}
---
apiVersion: config.gatekeeper.sh/v1alpha1
kind: Config
metadata: {name: config, namespace: gatekeeper-system}
spec:
  match:
  - {excludedNamespaces: [unmut*], processes: [mutation-webhook]}
  - {excludedNamespaces: [unjudged], processes: [webhook]}
