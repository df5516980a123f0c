# Each case has policies, and requests with what the apiserver's answer must contain. The test adds what a case leaves out:
# the apiVersion, names, a rule for ConfigMaps, a Deny binding, and selectors that keep the cases apart.
name: messages
policies:
- validations:
  - {expression: " !has(object.data.plain) "}
  - {expression: "!has(object.data.fixed)", message: it is fixed, reason: Forbidden}
  - {expression: "!has(object.data.large)", message: it is large, reason: RequestEntityTooLarge}
  - {expression: "!has(object.data.say)", message: it says nothing, messageExpression: "string(object.data.say)"}
  - {expression: "!has(object.data.broken)", message: it cannot say, messageExpression: "string(object.data.absent)"}
requests:
- {data: {fine: x}, want: allowed}
- {data: {plain: x}, want: "422 Invalid: failed expression: !has(object.data.plain)"}
- {data: {fixed: x}, want: "403 Forbidden: it is fixed"}
- {data: {large: x}, want: "413 RequestEntityTooLarge: it is large"}
- {data: {say: "  hello "}, want: ": hello"}
- {data: {say: "two\nlines"}, want: it says nothing}
- {data: {say: " "}, want: it says nothing}
- {data: {broken: x}, want: it cannot say}
---
name: variables
policies:
- variables:
  - {name: unread, expression: object.data.absent}
  - {name: size, expression: "int(object.data.size)"}
  - {name: twice, expression: "[variables.size, variables.size]"}
  - {name: limit, expression: "quantity('1Ki')"}
  validations:
  - expression: "variables.twice.sum() < variables.limit.asInteger() && has(variables.size)"
    messageExpression: "'%d is too much'.format([variables.size])"
requests:
- {data: {size: "5"}, want: allowed}
- {data: {size: "512"}, want: 512 is too much}
- {data: {other: x}, want: 'composited variable "size" fails to evaluate: no such key: size'}
---
name: libraries
policies:
- validations:
  - expression: >-
      url(object.data.url).getHostname() == 'example.com' && cidr('10.0.0.0/8').containsIP(object.data.ip) &&
      semver(object.data.version).isGreaterThan(semver('1.0.0')) && !format.dns1123Label().validate(object.data.name).hasValue() &&
      sets.contains(['a', 'b'], [object.data.?letter.orValue('a')]) && object.data.all(key, value, value != '') &&
      object.data.version.find('[0-9]+') == '1'
    message: refused
requests:
- {data: {url: "https://example.com/", ip: 10.1.2.3, version: 1.2.0, name: web}, want: allowed}
- {data: {url: "https://example.com/", ip: 10.1.2.3, version: 1.2.0, name: Web}, want: refused}
---
name: not-optional
policies:
- validations:
  - {expression: "object.data.size.orValue('none') == 'small'", message: it is not small}
  - {expression: "object.data.colour.or(object.data.?color).orValue('none') == 'red'", message: it is not red}
requests:
- {data: {size: small, colour: red}, want: allowed}
- {data: {size: large, colour: red}, want: it is not small}
- {data: {size: small, colour: blue}, want: it is not red}
- {data: {colour: red}, want: "no such key: size"}
---
name: conditions
policies:
- matchConditions:
  - {name: first, expression: "object.data.first == 'yes'"}
  - {name: second, expression: "object.data.second == 'yes'"}
  - {name: no-namespace, expression: "namespaceObject == null"}
  validations: [{expression: "false", message: matched}]
requests:
- {data: {first: "yes", second: "yes"}, want: matched}
- {data: {second: "no"}, want: allowed}
- {data: {second: "yes"}, want: "resulted in error: no such key: first"}
- {data: {other: x}, want: "[expression"}
---
name: ignore
policies:
- failurePolicy: Ignore
  validations: [{expression: "object.data.absent == 'x'"}, {expression: "!has(object.data.bad)", message: it is bad}]
requests:
- {data: {fine: x}, want: allowed}
- {data: {bad: x}, want: it is bad}
---
name: warn
policies:
- validations: [{expression: "object.data.absent == 'x'"}, {expression: "false", message: take care}]
  auditAnnotations: [{key: note, valueExpression: "string(object.data.note)"}]
  bindings: [{validationActions: [Warn, Audit]}]
requests:
- {data: {note: x}, want: "warning: take care"}
- {data: {absent: x}, want: "422 Invalid: expression 'string(object.data.note)' resulted in error"}
---
name: audit
policies:
- validations: [{expression: "false"}]
  bindings: [{validationActions: [Audit]}]
requests: [{data: {any: x}, want: allowed}]
---
name: cost
policies:
- validations: [{expression: "object.data.letters.split('').all(l, !object.data.text.matches('^(a|b)+' + l + '(c|d)+$'))"}]
requests:
- {data: {letters: ab, text: LONG}, want: allowed}
- {data: {letters: LONG, text: LONG}, want: cost limit exceeded}
---
name: request
policies:
- matchConstraints: {resourceRules: [{apiGroups: [""], apiVersions: [v1], operations: ["*"], resources: [configmaps]}]}
  matchConditions: [{name: trial, expression: request.dryRun}]
  validations:
  - expression: "false"
    messageExpression: >-
      [request.operation, request.kind.kind, request.requestResource.resource, request.name, string(has(request.subResource)),
       string('system:authenticated' in request.userInfo.groups), namespaceObject.metadata.labels.tier,
       object == null ? 'none' : string(object.data.age), oldObject == null ? 'none' : string(oldObject.data.age)].join(' ')
requests:
- {data: {age: new}, want: CREATE ConfigMap configmaps request-0 false true gold new none}
- {verb: update, stored: {age: old}, data: {age: new}, want: UPDATE ConfigMap configmaps request-1 false true gold new old}
- {verb: delete, stored: {age: old}, want: DELETE ConfigMap configmaps request-2 false true gold none old}
---
name: authorizer
policies:
- validations:
  - {expression: "authorizer.requestResource.check('delete').allowed()", message: may not delete}
  - {expression: "authorizer.path('/metrics').check('get').allowed()", message: may not measure}
  - expression: >-
      authorizer.serviceAccount('default', 'nobody').group('').resource('secrets').labelSelector('a=b').fieldSelector('type!=x')
      .check('list').allowed()
    message: nobody may not list secrets
requests: [{data: {any: x}, want: nobody may not list secrets}]
---
name: selection
policies:
- matchConstraints:
    resourceRules: [{apiGroups: ["*"], apiVersions: ["*"], operations: [CREATE], resources: ["*"], scope: Namespaced}]
    excludeResourceRules: [{apiGroups: [""], apiVersions: [v1], operations: ["*"], resources: [configmaps], resourceNames: [selection-1]}]
  validations: [{expression: "false", message: selected}]
  bindings:
  - validationActions: [Deny]
    matchResources:
      resourceRules: [{apiGroups: [""], apiVersions: [v1], operations: ["*"], resources: [configmaps]}]
      objectSelector: {matchExpressions: [{key: spared, operator: DoesNotExist}]}
      namespaceSelector: {matchLabels: {tier: gold}}
  - validationActions: [Warn]
    matchResources: {namespaceSelector: {matchLabels: {tier: lead}}}
requests:
- {data: {any: x}, want: selected}
- {data: {any: x}, want: allowed}
- {object: {apiVersion: v1, kind: ConfigMap, metadata: {labels: {spared: "yes"}}}, want: allowed}
- {object: {apiVersion: v1, kind: Secret}, want: allowed}
---
name: equivalent
policies:
- matchConstraints:
    resourceRules: [{apiGroups: [autoscaling], apiVersions: [v1], operations: [CREATE], resources: [horizontalpodautoscalers]}]
  validations:
  - {expression: "false", messageExpression: "request.requestKind.version + ' as ' + object.apiVersion"}
requests:
- object: {apiVersion: autoscaling/v2, kind: HorizontalPodAutoscaler, spec: {maxReplicas: 3, scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: web}}}
  want: v2 as autoscaling/v1
---
name: exact
policies:
- matchConstraints:
    matchPolicy: Exact
    resourceRules: [{apiGroups: [autoscaling], apiVersions: [v1], operations: [CREATE], resources: [horizontalpodautoscalers]}]
  validations: [{expression: "object.spec.maxReplicas < 3", message: too many}]
requests:
- object: {apiVersion: autoscaling/v2, kind: HorizontalPodAutoscaler, spec: {maxReplicas: 3, scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: web}}}
  want: allowed
- object: {apiVersion: autoscaling/v1, kind: HorizontalPodAutoscaler, spec: {maxReplicas: 3, scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: web}}}
  want: too many
---
name: parameters
policies:
- paramKind: {apiVersion: v1, kind: ServiceAccount}
  validations:
  - expression: "params != null && object.data.colour != params.metadata.name"
    messageExpression: "params == null ? 'no parameters' : params.kind + ' ' + params.metadata.name + ' forbids it'"
  bindings:
  - validationActions: [Deny]
    matchResources: {objectSelector: {matchLabels: {by: name}}}
    paramRef: {name: red, parameterNotFoundAction: Deny}
  - validationActions: [Warn]
    matchResources: {objectSelector: {matchLabels: {by: selector}}}
    paramRef: {selector: {matchLabels: {forbids: colour}}, parameterNotFoundAction: Deny}
  - validationActions: [Warn]
    matchResources: {objectSelector: {matchLabels: {by: required}}}
    paramRef: {name: absent, parameterNotFoundAction: Deny}
  - validationActions: [Deny]
    matchResources: {objectSelector: {matchLabels: {by: optional}}}
    paramRef: {name: absent, namespace: default, parameterNotFoundAction: Allow}
  - validationActions: [Deny]
    matchResources: {objectSelector: {matchLabels: {by: nothing}}}
requests:
- {labels: {by: name}, data: {colour: red}, want: ServiceAccount red forbids it}
- {labels: {by: name}, data: {colour: blue}, want: allowed}
- {labels: {by: selector}, data: {colour: blue}, want: "warning: ServiceAccount blue forbids it"}
- {labels: {by: required}, data: {colour: green}, want: "422 Invalid: failed to configure binding: no params found"}
- {labels: {by: optional}, data: {colour: red}, want: allowed}
- {labels: {by: nothing}, data: {colour: red}, want: no parameters}
