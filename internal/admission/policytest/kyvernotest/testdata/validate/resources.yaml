apiVersion: v1
kind: Pod
metadata: {name: good, namespace: prod, labels: {team: shop}}
spec: {containers: [{name: web, image: "web:1"}, {name: proxy, image: "proxy:2"}]}
---
apiVersion: v1
kind: Pod
metadata: {name: gone, namespace: prod}
spec: {containers: [{name: web, image: "web:1"}]}
---
apiVersion: v1
kind: Pod
metadata: {name: host, namespace: prod, labels: {team: bank}}
spec: {hostNetwork: true, containers: [{name: web, image: busybox}]}
---
apiVersion: v1
kind: Pod
metadata: {name: legacy, namespace: prod}
spec: {containers: [{name: web, image: busybox}]}
---
apiVersion: v1
kind: Pod
metadata: {name: scratch, namespace: dev, labels: {scratch: "true", team: bank, owner: jo}}
spec: {containers: [{name: web, image: busybox}]}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: web, namespace: prod}
spec:
  replicas: 5
  template:
    metadata: {labels: {team: bank}}
    spec: {hostNetwork: true, containers: [{name: web, image: "web:1"}]}
---
apiVersion: batch/v1
kind: CronJob
metadata: {name: nightly, namespace: prod}
spec:
  schedule: "0 0 * * *"
  jobTemplate:
    spec:
      template:
        metadata: {labels: {team: shop}}
        spec: {containers: [{name: job, image: "job:latest"}]}
---
apiVersion: v1
kind: ReplicationController
metadata: {name: old, namespace: prod}
spec:
  template:
    metadata: {labels: {team: shop}}
    spec: {containers: [{name: old, image: busybox}]}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: inputs, namespace: dev}
data:
  certificate: |
    -----BEGIN CERTIFICATE-----
    MIICFzCCAYCgAwIBAgIUdOJilyws+JL/iabd2kwdGnMNnV0wDQYJKoZIhvcNAQEL
    BQAwDzENMAsGA1UEAwwEc2hvcDAeFw0yNjEyMjkyMTE0MDVaFw0yNzEyMjkyMTE0
    MDVaMA8xDTALBgNVBAMMBHNob3AwgZ8wDQYJKoZIhvcNAQEBBQADgY0AMIGJAoGB
    AMxnatGM15JKpd2fYP5ZYS5AMvWFUW3PT87hpJCAvxAXtxHpmx+ao2C9FKhJyJt4
    dSwjOGhInO6ymO3bPbrCI50qNOwIhaHo6c98dVSwcxAde/Fi8MdEwPfQKONJVNJy
    2UQU6tMzPnMbMvkgsn2K7zDP/iVV+iTqdOhKHZAxFYfRAgMBAAGjcDBuMB0GA1Ud
    DgQWBBQxUMQt9aA618LKeu5ce7ZCGrNAuDAfBgNVHSMEGDAWgBQxUMQt9aA618LK
    eu5ce7ZCGrNAuDAPBgNVHRMBAf8EBTADAQH/MBsGA1UdEQQUMBKCEHNob3AuZXhh
    bXBsZS5jb20wDQYJKoZIhvcNAQELBQADgYEAkLlFs8/ZodfIaKF8VYXESSgokNs5
    M93W9hDNaeJtm3z15ZXcMi1GgPENc7moGYCXdQ9irIEiUFJS76VwA+tHTrR/94BA
    jP+Yl6IltYCjuD+rqcaKrmcPLLqReVJxdvjJwBqMeBFZEJYCetiKiYvGmDosWY92
    VQe1AB2DMcBZDDk=
    -----END CERTIFICATE-----
