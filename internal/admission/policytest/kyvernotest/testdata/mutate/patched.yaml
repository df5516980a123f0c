apiVersion: v1
kind: Pod
metadata: {name: web, labels: {team: shop, example.com/before: "1", after: "2"}}
spec: {containers: [{name: web, image: web, env: [{name: MODE, value: fast}, {name: REGION, value: north}]}]}
---
apiVersion: v1
kind: Pod
metadata: {name: scratch, labels: {team: shop, example.com/before: "1", after: "2"}}
spec: {containers: [{name: scratch, image: web}]}
---
apiVersion: v1
kind: Pod
metadata: {name: legacy, labels: {team: shop, example.com/before: "1", after: "2"}}
spec: {containers: [{name: web, image: web}]}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: api}
spec: {template: {spec: {containers: [{name: api, image: api, env: [{name: REGION, value: north}]}]}}}
---
apiVersion: batch/v1
kind: CronJob
metadata: {name: nightly}
spec: {jobTemplate: {spec: {template: {spec: {containers: [{name: job, image: job, env: [{name: REGION, value: north}]}]}}}}}
