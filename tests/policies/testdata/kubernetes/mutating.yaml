# The cases are as in validating.yaml. A policy's rule is for ConfigMaps and Pods, and by default it is never reinvoked.
name: patch
policies:
- variables: [{name: count, expression: "size(object.data)"}]
  mutations:
  - patchType: JSONPatch
    jsonPatch:
      expression: >-
        [JSONPatch{op: 'add', path: '/metadata/labels/' + jsonpatch.escapeKey('example.com/tier'), value: namespaceObject.metadata.labels.tier},
         JSONPatch{op: 'move', from: '/data/old', path: '/data/new'}, JSONPatch{op: 'add', path: '/data/first', value: string(variables.count)}]
  - patchType: JSONPatch
    jsonPatch:
      expression: >-
        [JSONPatch{op: 'test', path: '/data/new', value: 'count'}, JSONPatch{op: 'add', path: '/data/second', value: string(variables.count)}]
requests:
- {data: {old: count}, want: '"data":{"first":"1","new":"count","second":"2"}'}
- {data: {old: other}, want: '"data":{"first":"1","new":"other"}'}
- {data: {absent: x}, want: "JSON Patch: error in move"}
---
name: merge
policies:
- mutations:
  - patchType: ApplyConfiguration
    applyConfiguration:
      expression: >-
        Object{
          metadata: Object.metadata{labels: {'meshed': 'true'}, finalizers: ['example.com/b', 'example.com/c']},
          spec: Object.spec{
            initContainers: [Object.spec.initContainers{name: 'proxy', image: 'example.com/proxy:1', restartPolicy: 'Always'}],
            containers: object.spec.containers.map(c, Object.spec.containers{
              name: c.name,
              env: [Object.spec.containers.env{name: 'B', value: 'set'}, Object.spec.containers.env{name: 'Z', value: c.name}],
              ports: [Object.spec.containers.ports{containerPort: 80, name: 'http'}],
              securityContext: Object.spec.containers.securityContext{runAsUser: 1000}
            })
          }
        }
requests:
- object:
    apiVersion: v1
    kind: Pod
    metadata: {finalizers: [example.com/a, example.com/b]}
    spec:
      automountServiceAccountToken: false
      initContainers: [{name: setup, image: example.com/setup:1}]
      containers:
      - {name: app, image: example.com/app:1, env: [{name: A, value: a}, {name: B, value: b}, {name: C, value: c}], ports: [{containerPort: 80}]}
      - {name: log, image: example.com/log:1, args: [-v], securityContext: {privileged: false}}
  want: '"meshed":"true"'
---
name: atomic
policies:
- mutations:
  - patchType: ApplyConfiguration
    applyConfiguration:
      expression: "Object{spec: Object.spec{containers: [Object.spec.containers{name: 'app', args: ['-v']}]}}"
requests:
- object: {apiVersion: v1, kind: Pod, spec: {containers: [{name: app, image: example.com/app:1}]}}
  want: "may not mutate atomic arrays, maps or structs: .spec.containers[0].args"
---
name: mismatch
policies:
- mutations:
  - {patchType: ApplyConfiguration, applyConfiguration: {expression: "Object{metadata: Object.spec{name: 'x'}}"}}
requests: [{data: {any: x}, want: "type mismatch"}]
---
name: skips-failures
policies:
- failurePolicy: Ignore
  mutations:
  - {patchType: ApplyConfiguration, applyConfiguration: {expression: "Object{data: {'first': string(object.data.absent)}}"}}
  - {patchType: ApplyConfiguration, applyConfiguration: {expression: "Object{data: {'second': 'set'}}"}}
requests: [{data: {any: x}, want: '"data":{"any":"x","second":"set"}'}]
---
name: reinvocation
policies:
- reinvocationPolicy: IfNeeded
  mutations: [{patchType: ApplyConfiguration, applyConfiguration: {expression: "Object{data: {'seen': object.data.?late.orValue('nothing')}}"}}]
- reinvocationPolicy: IfNeeded
  mutations: [{patchType: ApplyConfiguration, applyConfiguration: {expression: "Object{data: {'twice': object.data.?twice.orValue('') + 'x'}}"}}]
- mutations:
  - patchType: ApplyConfiguration
    applyConfiguration:
      expression: >-
        Object{data: {'late': 'late', 'once': object.data.?once.orValue('') + 'x'}, metadata: Object.metadata{labels: {'added': 'true'}}}
- mutations: [{patchType: ApplyConfiguration, applyConfiguration: {expression: "Object{data: {'selected': 'by an added label'}}"}}]
  bindings: [{matchResources: {objectSelector: {matchLabels: {added: "true"}}}}]
requests: [{data: {any: x}, want: '"data":{"any":"x","late":"late","once":"x","seen":"late","twice":"xx"}'}]
---
name: each-parameter
policies:
- paramKind: {apiVersion: v1, kind: ServiceAccount}
  matchConditions: [{name: asked, expression: "object.data.paint == 'yes'"}]
  mutations: [{patchType: ApplyConfiguration, applyConfiguration: {expression: "Object{data: {string(params.metadata.name): 'painted'}}"}}]
  bindings: [{paramRef: {selector: {matchLabels: {forbids: colour}}, parameterNotFoundAction: Deny}}]
requests:
- {data: {paint: "yes"}, want: '"data":{"blue":"painted","paint":"yes","red":"painted"}'}
- {data: {paint: "no"}, want: '"data":{"paint":"no"}'}
- {data: {other: x}, want: "no such key: paint"}
