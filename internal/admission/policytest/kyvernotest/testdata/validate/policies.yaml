# Stops at the first failure. Its message and its variables are rewritten for workloads.
apiVersion: policies.kyverno.io/v1
kind: ValidatingPolicy
metadata: {name: pinned-images}
spec:
  validationActions: [Deny]
  matchConstraints:
    resourceRules: [{apiGroups: [""], apiVersions: [v1], operations: [CREATE, UPDATE], resources: [pods]}]
  matchConditions:
    - {name: not-scratch, expression: "object.metadata.?labels.scratch.orValue('') != 'true'"}
  variables:
    - {name: images, expression: "object.spec.containers.map(c, c.image)"}
  validations:
    - expression: "variables.images.all(i, i in exceptions.allowedImages || parseImageReference(i).tag() != 'latest')"
      messageExpression: "'unpinned: ' + variables.images.join(', ')"
    - expression: "!object.spec.?hostNetwork.orValue(false)"
      message: object.spec.hostNetwork is not allowed
    - expression: "has(object.metadata.labels)"
---
apiVersion: policies.kyverno.io/v1
kind: ValidatingPolicy
metadata: {name: errors}
spec:
  autogen: {podControllers: {controllers: [cronjobs]}}
  matchConstraints:
    resourceRules: [{apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [pods]}]
  validations:
    - expression: "object.metadata.labels.team == 'shop'"
      messageExpression: "'owned by ' + object.metadata.labels.owner"
---
apiVersion: policies.kyverno.io/v1
kind: ValidatingPolicy
metadata:
  name: ignored-condition
  annotations: {policies.kyverno.io/scored: "false"}
spec:
  failurePolicy: Ignore
  validationActions: [Audit]
  matchConstraints:
    namespaceSelector: {matchLabels: {tier: prod}}
    resourceRules: [{apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [pods]}]
  matchConditions:
    - {name: shop, expression: "object.metadata.labels.team == 'shop'"}
  validations:
    - expression: "false"
      messageExpression: "'in ' + namespaceObject.metadata.name + ' by ' + parseServiceAccount(request.userInfo.username).Name"
---
apiVersion: policies.kyverno.io/v1
kind: ValidatingPolicy
metadata: {name: reads}
spec:
  matchConstraints:
    resourceRules: [{apiGroups: [apps], apiVersions: [v1], operations: [CREATE], resources: [deployments]}]
  variables:
    - {name: limits, expression: "resource.Get('v1', 'configmaps', 'prod', 'limits')"}
    - {name: maps, expression: "resource.List('v1', 'configmaps', 'prod').items"}
    - {name: metadata, expression: "image.GetMetadata('registry.example.com/shop/web:1.2')"}
  validations:
    - expression: "object.spec.replicas <= int(variables.limits.data.replicas)"
      messageExpression: "string(size(variables.maps)) + ' map, user ' + variables.metadata.config.config.User"
---
# Each message holds what some functions gave.
apiVersion: policies.kyverno.io/v1
kind: ValidatingPolicy
metadata: {name: libraries}
spec:
  matchConstraints:
    resourceRules: [{apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [configmaps]}]
  variables:
    - {name: noon, expression: "timestamp('2027-03-04T12:34:56Z')"}
    - name: images
      expression: >-
        ['nginx', 'docker.io/acme/web:1', 'localhost:5000/a/b:2@sha256:' + sha256('x')].map(text, [
          parseImageReference(text).registry(), parseImageReference(text).repository(), parseImageReference(text).identifier(),
          parseImageReference(text).tag(), parseImageReference(text).digest(), string(parseImageReference(text).containsDigest())
        ].join('|'))
    - {name: certificate, expression: "x509.decode(object.data.certificate)"}
  validations:
    - expression: "false"
      messageExpression: >-
        (variables.images + [
          string(object.metadata.name.orValue('none')), string(isImage('Not An Image')), md5('a'), sha1('a'), string(base64.decode('aGk=')),
          string(json.unmarshal('{"a": [1, 2.5]}').a[0] / 2.0), string(yaml.parse('a: {b: c}').a.b),
          string(math.round(2.567, 2)), string(math.greatest(1, 5)), cel.bind(x, 'b', x + x),
          time.toCron(variables.noon), string(time.truncate(variables.noon, duration('1h'))), string(time.now() > timestamp('2020-01-01T00:00:00Z')),
          string(random('[a-c]{4}-(x|y)').matches('^[a-c]{4}-[xy]$')), string(size(random())),
          string(listObjToMap([{'k': 'one'}], [{'v': 'uno'}], 'k', 'v')['one']), parseServiceAccount('jo').Namespace,
          string(variables.certificate.Issuer.CommonName), string(variables.certificate.NotAfter), string(variables.certificate.IsCA),
          string(variables.certificate.PublicKey.E), string(variables.certificate.DNSNames[0])
        ]).join(' ')
---
apiVersion: kyverno.io/v1
kind: ClusterPolicy
metadata: {name: pod-rules}
spec:
  background: false
  rules:
    - name: team
      match:
        any: [{resources: {kinds: [Pod], operations: [CREATE]}}]
      exclude:
        any: [{resources: {namespaces: ["de?"]}}]
      celPreconditions:
        - {name: not-scratch, expression: "object.metadata.?labels.scratch.orValue('') != 'true'"}
      validate:
        failureAction: Enforce
        message: object.metadata.labels.team must be shop
        cel:
          expressions:
            - expression: "object.metadata.labels.team == 'shop'"
            - {expression: "size(object.spec.containers) > 1", messageExpression: "'only ' + object.spec.containers[0].name"}
    - name: no-message
      match:
        all:
          - resources: {kinds: [v1/Pod]}
          - resources: {kinds: [Pod], namespaceSelector: {matchLabels: {tier: "pr*"}}}
      validate:
        cel:
          variables: [{name: host, expression: "object.spec.?hostNetwork.orValue(false)"}]
          expressions: [{expression: "!variables.host"}]
---
apiVersion: kyverno.io/v1
kind: ClusterPolicy
metadata:
  name: chosen-controllers
  annotations: {pod-policies.kyverno.io/autogen-controllers: CronJob}
spec:
  applyRules: One
  background: false
  rules:
    - name: others
      match: {any: [{resources: {kinds: [Pod]}, subjects: [{kind: Group, name: "admin*"}]}]}
      validate: {cel: {expressions: [{expression: "false", message: for admins}]}}
    - name: first
      match: {any: [{resources: {kinds: [Pod]}, clusterRoles: [deployer]}]}
      validate: {cel: {expressions: [{expression: "false", message: the first}]}}
    - name: second
      match: {any: [{resources: {kinds: [Pod]}}]}
      validate: {cel: {expressions: [{expression: "false", message: the second}]}}
---
# A name or a selector in one rule turns generation off for all.
apiVersion: kyverno.io/v1
kind: Policy
metadata: {name: picks, namespace: prod}
spec:
  rules:
    - name: by-name
      match: {any: [{resources: {kinds: [Pod, apps/*/Deployment], names: ["g*", "w?b"]}}]}
      exclude: {all: [{resources: {kinds: [Pod]}}, {resources: {selector: {matchLabels: {"te*": "*"}}}}]}
      validate: {cel: {expressions: [{expression: "false", message: by name}]}}
    - name: by-operation
      match: {resources: {kinds: [Pod]}}
      validate: {cel: {expressions: [{expression: "request.operation == 'CREATE' || object.metadata.name == oldObject.metadata.name"}]}}
