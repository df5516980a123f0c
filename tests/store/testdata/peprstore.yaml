apiVersion: pepr.dev/v1
kind: PeprStore
metadata:
  name: pepr-shop-store
  namespace: pepr-system
data:
  __pepr_do_not_delete__: k-thx-bye
  foo-v2-https://example.com/a-b: café
  foo-bar-v2-count: "3"
