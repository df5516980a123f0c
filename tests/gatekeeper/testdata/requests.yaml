# Mutators
- name: a sidecar gets what the mutators before it give
  object:
    apiVersion: v1
    kind: Pod
    metadata: {name: web, namespace: default, labels: {case: sidecar}}
    spec: {containers: [{name: web, image: "web:v1"}]}
  want: ['{"args":["--verbose"],"image":"mirror.example.com:5000/proxy:v1","imagePullPolicy":"Always"']
  lacks: ['starred', 'some-node']
- name: a Config's exclusion from mutation
  object:
    apiVersion: v1
    kind: Pod
    metadata: {name: web, namespace: unmutated, labels: {case: sidecar}}
    spec: {containers: [{name: web, image: "web:v1"}]}
  want: ['mutate: unchanged']
- name: a Config's exclusion from validation leaves mutation on
  object:
    apiVersion: v1
    kind: Pod
    metadata: {name: web, namespace: unjudged, labels: {case: sidecar}}
    spec: {containers: [{name: web, image: "web:v1"}]}
  want: ['proxy']
- name: only the old object matches
  operation: UPDATE
  object:
    apiVersion: v1
    kind: Pod
    metadata: {name: web, namespace: default, labels: {case: none}}
    spec: {containers: [{name: web, image: "web:v1"}]}
  oldObject:
    apiVersion: v1
    kind: Pod
    metadata: {name: web, namespace: default, labels: {case: sidecar}}
    spec: {containers: [{name: web, image: "web:v1"}]}
  want: ['mutate: unchanged']
- name: a DELETE is not mutated
  operation: DELETE
  oldObject:
    apiVersion: v1
    kind: Pod
    metadata: {name: web, namespace: default, labels: {case: sidecar}}
    spec: {containers: [{name: web, image: "web:v1"}]}
  want: ['mutate: unchanged']
- name: one label leads to another
  object:
    apiVersion: v1
    kind: ConfigMap
    metadata: {generateName: web-, namespace: shop}
  want: ['"home":"shop"', '"example.com/team":"shop"']
- name: a label that is there stays
  object:
    apiVersion: v1
    kind: ConfigMap
    metadata: {name: web-1, namespace: shop, labels: {example.com/team: other}}
  want: ['mutate: unchanged']
- name: another namespace
  object:
    apiVersion: v1
    kind: ConfigMap
    metadata: {name: web-1, namespace: default}
  want: ['mutate: unchanged']
- name: a Namespace is matched by its name
  object:
    apiVersion: v1
    kind: Namespace
    metadata: {name: team-a}
  want: ['"owner":"team-a"']
- name: an operation that applyTo names
  object:
    apiVersion: v1
    kind: Pod
    metadata: {name: web, namespace: default, labels: {case: operations}}
    spec: {containers: [{name: web, image: "web:v1"}]}
  want: ['"priority":1000000007']
- name: an operation that it does not
  operation: UPDATE
  object:
    apiVersion: v1
    kind: Pod
    metadata: {name: web, namespace: default, labels: {case: operations}}
    spec: {containers: [{name: web, image: "web:v1"}]}
  oldObject:
    apiVersion: v1
    kind: Pod
    metadata: {name: web, namespace: default, labels: {case: operations}}
    spec: {containers: [{name: web, image: "web:v1"}]}
  want: ['mutate: unchanged']
- name: mutators in conflict do not stop the others
  object:
    apiVersion: example.com/v1
    kind: Widget
    metadata: {name: web, namespace: default}
  want: ['"spec":{"size":"small"}']
- name: another version
  object:
    apiVersion: example.com/v2
    kind: Widget
    metadata: {name: web, namespace: default}
  want: ['mutate: unchanged']
- name: a field of the wrong type
  object:
    apiVersion: example.com/v1
    kind: Widget
    metadata: {name: web, namespace: default}
    spec: [a]
  want: ['mutate: failed']
- name: mutators that undo each other within a round
  object:
    apiVersion: example.com/v1
    kind: Seesaw
    metadata: {name: web, namespace: default}
    spec: {items: [{id: a, tags: [up, down]}]}
  want: ['"tags":["down"]']

# External data in mutators
- name: each image is asked about once
  object:
    apiVersion: v1
    kind: Pod
    metadata: {name: web, namespace: default, labels: {case: resolve}}
    spec: {containers: [{name: web, image: "web:v1"}, {name: db, image: "db:v2"}, {name: pinned, image: "pinned:unsigned"}]}
  want: ['"web:v1-checked"', '"db:v2-checked"', '"pinned:v1"']
- name: an item's error
  object:
    apiVersion: v1
    kind: Pod
    metadata: {name: web, namespace: default, labels: {case: resolve}}
    spec: {containers: [{name: web, image: "web:v1"}, {name: db, image: "db:unsigned"}]}
  want: ['mutate: failed']
- name: a value that is not a string
  object:
    apiVersion: v1
    kind: Pod
    metadata: {name: web, namespace: default, labels: {case: resolve}}
    spec: {containers: [{name: web, image: "web:report"}]}
  want: ['mutate: failed']
- name: a key with no answer
  object:
    apiVersion: v1
    kind: Pod
    metadata: {name: web, namespace: default, labels: {case: resolve}}
    spec: {containers: [{name: web, image: "web:forgotten"}]}
  want: ['mutate: failed']
- name: Ignore keeps the value
  object:
    apiVersion: v1
    kind: Pod
    metadata: {name: web, namespace: default, labels: {case: keep}}
    spec: {containers: [{name: web, image: "web:v1"}, {name: db, image: "db:unsigned"}]}
  want: ['"web:v1-checked"', '"db:unsigned"']
- name: Ignore leaves no patch
  object:
    apiVersion: v1
    kind: Pod
    metadata: {name: web, namespace: default, labels: {case: keep}}
    spec: {containers: [{name: db, image: "db:unsigned"}]}
  want: ['mutate: unchanged']
- name: UseDefault
  object:
    apiVersion: v1
    kind: Pod
    metadata: {name: web, namespace: default, labels: {case: default}}
    spec: {containers: [{name: web, image: "web:v1"}]}
  want: ['fallback:v1']
- name: an answer that is not idempotent
  object:
    apiVersion: v1
    kind: Pod
    metadata: {name: web, namespace: default, labels: {case: fickle}}
    spec: {containers: [{name: web, image: "web:v1"}]}
  want: ['mutate: failed']
- name: a provider that is not defined
  object:
    apiVersion: v1
    kind: Pod
    metadata: {name: web, namespace: default, labels: {case: nowhere}}
    spec: {containers: [{name: web, image: "web:v1"}]}
  want: ['mutate: failed']
- name: the user's name
  user: intern
  object:
    apiVersion: v1
    kind: Pod
    metadata: {name: web, namespace: default, labels: {case: user}}
    spec: {containers: [{name: web, image: "web:v1"}]}
  want: ['"requester":"intern-checked"']

# External data in Rego
- name: values and errors
  object:
    apiVersion: v1
    kind: Pod
    metadata: {name: web, namespace: default, labels: {case: signed}}
    spec: {containers: [{name: web, image: "web:v1"}, {name: db, image: "db:unsigned"}, {name: job, image: "job:report"}]}
  want: ['["db:unsigned","no signature"]', '{"score":7}', '"status_code":200']
- name: answers from the cache come first
  object:
    apiVersion: v1
    kind: Pod
    metadata: {name: web, namespace: default, labels: {case: signed}}
    spec: {containers: [{name: new, image: "new:v1"}, {name: web, image: "web:v1"}]}
  want: ['[["web:v1","web:v1-checked"],["new:v1"']
- name: all from the cache
  object:
    apiVersion: v1
    kind: Pod
    metadata: {name: web, namespace: default, labels: {case: signed}}
    spec: {containers: [{name: web, image: "web:v1"}]}
  want: ['"status_code":0']
- name: no keys
  object:
    apiVersion: v1
    kind: Pod
    metadata: {name: web, namespace: default, labels: {case: signed}}
    spec: {containers: []}
  want: ['"responses":[]']
- name: a system error
  object:
    apiVersion: v1
    kind: Pod
    metadata: {name: web, namespace: default, labels: {case: outage}}
    spec: {containers: [{name: web, image: "web:v1"}]}
  want: ['the registry is down', '"status_code":503']

# Templates in CEL
- name: within the default limit
  object:
    apiVersion: example.com/v1
    kind: Box
    metadata: {name: web, namespace: default}
    spec: {size: 3}
  want: ['validate: unchanged']
- name: each way to give a message
  user: intern
  object:
    apiVersion: example.com/v1
    kind: Box
    metadata: {name: web, namespace: shop}
    spec: {size: 4, colour: red}
  want: ['size 4 is over 3 on CREATE', '] no colours', 'failed expression: namespaceObject']
  lacks: ['the Rego ran']
- name: a match condition
  object:
    apiVersion: example.com/v1
    kind: Box
    metadata: {name: exempt, namespace: default}
    spec: {size: 4}
  want: ['validate: unchanged']
- name: an expression that fails
  object:
    apiVersion: example.com/v1
    kind: Box
    metadata: {name: web, namespace: default}
    spec: {colour: red}
  want: ['resulted in error', 'no colours']
- name: anyObject in a DELETE
  operation: DELETE
  oldObject:
    apiVersion: example.com/v1
    kind: Box
    metadata: {name: web, namespace: default}
    spec: {size: 9}
  want: ['size 9 is over 3 on DELETE']
- name: no parameters
  object:
    apiVersion: example.com/v1
    kind: Crate
    metadata: {name: web, namespace: default}
    spec: {size: 101}
  want: ['warning: [no-parameters] size 101']
- name: failurePolicy Ignore
  object:
    apiVersion: example.com/v1
    kind: Bag
    metadata: {name: web, namespace: default}
    spec: {size: 1}
  want: ['validate: unchanged']
- name: a message expression that fails
  object:
    apiVersion: example.com/v1
    kind: Bag
    metadata: {name: web, namespace: default}
    spec: {colour: red}
  want: ['it has no size']
  lacks: ['resulted in error']

# Expansion
- name: the Pod is mutated, and then judged
  object:
    apiVersion: apps/v1
    kind: Deployment
    metadata: {name: Web, namespace: default}
    spec: {template: {metadata: {labels: {show: loud, case: sidecar}}, spec: {containers: [{name: web, image: web}]}}}
  want: ['[generated] [Implied by workloads]', '"name":"web-pod"', 'some-node', 'proxy', 'mutate: unchanged']
  lacks: ['[original]']
- name: a mutator for one operation skips it
  object:
    apiVersion: apps/v1
    kind: Deployment
    metadata: {name: web, namespace: default}
    spec: {template: {metadata: {labels: {show: loud, case: operations}}, spec: {containers: [{name: web, image: web}]}}}
  want: ['Implied by']
  lacks: ['priority']
- name: it has no user, but a mutator does
  user: intern
  object:
    apiVersion: apps/v1
    kind: Deployment
    metadata: {name: web, namespace: default}
    spec: {template: {metadata: {labels: {show: loud, case: user}}, spec: {containers: [{name: web, image: web}]}}}
  want: ['"userInfo":{}', 'intern-checked']
- name: an owner with no name yet
  object:
    apiVersion: apps/v1
    kind: Deployment
    metadata: {generateName: web-, namespace: default}
    spec: {template: {metadata: {labels: {show: loud}}, spec: {containers: [{name: web, image: web}]}}}
  want: ['"name":"-pod"']
  lacks: ['ownerReferences']
- name: an UPDATE
  operation: UPDATE
  object:
    apiVersion: apps/v1
    kind: Deployment
    metadata: {name: web, namespace: default}
    spec: {template: {metadata: {labels: {show: loud}}, spec: {containers: [{name: web, image: web}]}}}
  oldObject:
    apiVersion: apps/v1
    kind: Deployment
    metadata: {name: web, namespace: default}
    spec: {template: {metadata: {labels: {show: none}}, spec: {containers: [{name: web, image: web}]}}}
  want: ['"operation":"UPDATE"']
- name: a DELETE of a workload
  operation: DELETE
  oldObject:
    apiVersion: apps/v1
    kind: Deployment
    metadata: {name: web, namespace: default}
    spec: {template: {metadata: {labels: {show: loud}}, spec: {containers: [{name: web, image: web}]}}}
  want: ['"operation":"DELETE"']
- name: an exclusion from mutation does not reach it
  object:
    apiVersion: apps/v1
    kind: Deployment
    metadata: {name: web, namespace: unmutated}
    spec: {template: {metadata: {labels: {show: loud}}, spec: {containers: [{name: web, image: web}]}}}
  want: ['some-node']
- name: an exclusion from validation does
  object:
    apiVersion: apps/v1
    kind: Deployment
    metadata: {name: web, namespace: unjudged}
  want: ['validate: unchanged']
- name: no template
  object:
    apiVersion: apps/v1
    kind: Deployment
    metadata: {name: web, namespace: default}
  want: ['validate: failed']
- name: a mutator that fails on it
  object:
    apiVersion: apps/v1
    kind: Deployment
    metadata: {name: web, namespace: default}
    spec: {template: {metadata: {labels: {case: fickle}}, spec: {containers: [{name: web, image: web}]}}}
  want: ['validate: failed']
- name: each level has its own name and action
  object:
    apiVersion: batch/v1
    kind: CronJob
    metadata: {name: web, namespace: default}
    spec:
      jobTemplate:
        metadata: {labels: {show: loud}}
        spec: {template: {metadata: {labels: {show: loud}}, spec: {containers: [{name: web, image: web}]}}}
  want: ['warning: [generated] [Implied by cron-jobs]', '[Implied by workloads]', 'web-job-pod', 'denied 403']
- name: dryrun stays quiet
  object:
    apiVersion: apps/v1
    kind: Deployment
    metadata: {name: web, namespace: default}
    spec: {template: {metadata: {labels: {show: quiet}}, spec: {containers: [{name: web, image: web}]}}}
  want: ['validate: unchanged']
  lacks: ['warning']
- name: unless the action is replaced
  object:
    apiVersion: apps/v1
    kind: DaemonSet
    metadata: {name: web, namespace: default}
    spec: {template: {metadata: {labels: {show: quiet}}, spec: {containers: [{name: web, image: web}]}}}
  want: ['denied 403', '[quiet] [Implied by strict]']
- name: templates in a cycle
  object:
    apiVersion: example.com/v1
    kind: Hen
    metadata: {name: web, namespace: default}
    spec: {egg: {metadata: {labels: {show: loud}}}}
  want: ['validate: unchanged']
