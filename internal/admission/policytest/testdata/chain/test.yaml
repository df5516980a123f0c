apiVersion: test.postern.dev/v1
kind: Test
metadata: {name: team}
now: 2026-06-01
cases:
  - name: a foreign image is denied
    object: {apiVersion: v1, kind: Pod, metadata: {name: web}, spec: {containers: [{name: app, image: "nginx:latest"}]}}
    expect:
      verdict: denied
      findings: [{}, {policy: team, message: ^app is not}]
  - name: tools are left alone
    object: {apiVersion: v1, kind: Pod, metadata: {name: web, namespace: tools}, spec: {containers: [{name: app, image: "nginx:latest"}]}}
    expect: {verdict: allowed, findings: [], policies: {team: unmatched, no-latest: unmatched}}
  - name: legacy is excused
    object: {apiVersion: v1, kind: Pod, metadata: {name: legacy}, spec: {containers: [{name: app, image: "nginx:1"}]}}
    expect: {policies: {team: excused, no-latest: passed}, exceptions: [legacy]}
  - name: data runs as batch
    object: &data
      {apiVersion: v1, kind: Pod, metadata: {name: job, labels: {team: data}}, spec: {containers: [{name: app, image: "ours/job:1"}]}}
    expect:
      verdict: mutated
      patched:
        apiVersion: v1
        kind: Pod
        metadata: {name: job, labels: {team: data}}
        spec: {priorityClassName: batch, containers: [{name: app, image: "ours/job:1"}]}
  - name: the team stays
    object: *data
    oldObject: {apiVersion: v1, kind: Pod, metadata: {name: job, labels: {team: web}}}
    expect: {findings: [{message: cannot change, action: deny}]}
  - name: a delete is warned of
    operation: DELETE
    object: *data
    expect: {verdict: warned}
