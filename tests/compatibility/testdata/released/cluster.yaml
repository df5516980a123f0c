ConfigMap installed-system/installed-config:
  apiVersion: v1
  data:
    postern.yaml: |
      name: installed
      namespaceRole: installed-environment
      namespaceRoleSubject: system:serviceaccount:installed-system:installed-provisioner
      upkeep:
        authorityLifetime: 876000h0m0s
        leafLifetime: 24h0m0s
        overlap: 1m0s
        rules: "off"
      version: 1
  kind: ConfigMap
  metadata:
    annotations:
      postern.dev/hash: c41ef1e4c35dc7cb82be
    labels:
      postern.dev/installed: "true"
      postern.dev/module: installed
    managedFields:
    - apiVersion: v1
      fieldsType: FieldsV1
      fieldsV1:
        f:data:
          f:postern.yaml: {}
        f:metadata:
          f:annotations:
            f:postern.dev/hash: {}
          f:labels:
            f:postern.dev/installed: {}
            f:postern.dev/module: {}
      manager: postern-install
      operation: Apply
      time: "2026-12-29T20:08:19Z"
    name: installed-config
    namespace: installed-system
ConfigMap postern-store/reports.7530acb99c79e483230a36b74c0df401:
  apiVersion: v1
  binaryData:
    value: eWVz
  data:
    key: fired/once
  kind: ConfigMap
  metadata:
    annotations:
      postern.dev/format: "1"
      postern.dev/write: ZJWWHW6IX7BJTNS53DQLSPB4TC
    labels:
      postern.dev/module: postern
      postern.dev/store: reports
    name: reports.7530acb99c79e483230a36b74c0df401
    namespace: postern-store
ConfigMap postern-store/reports.a116c9ed46d6207734a43317d30fd88f:
  apiVersion: v1
  binaryData:
    value: aMOpbGxv
  data:
    key: plain
  kind: ConfigMap
  metadata:
    annotations:
      postern.dev/format: "1"
      postern.dev/write: FZ5OWRGXSA7NENK3SKXTTH6O6S
    labels:
      postern.dev/module: postern
      postern.dev/store: reports
    name: reports.a116c9ed46d6207734a43317d30fd88f
    namespace: postern-store
ConfigMap postern-store/reports.cb08e810c9eb970764496913696523e7:
  apiVersion: v1
  binaryData:
    value: /w==
  data:
    key: https://example.com/a?b
  kind: ConfigMap
  metadata:
    annotations:
      postern.dev/expires-at: "2126-12-05T20:08:14.865446521Z"
      postern.dev/format: "1"
      postern.dev/write: 6MTWYNX5WOOQGNLFBJJOWJSRDT
    labels:
      postern.dev/expires: "4952174894"
      postern.dev/module: postern
      postern.dev/store: reports
    name: reports.cb08e810c9eb970764496913696523e7
    namespace: postern-store
ConfigMap postern-store/reports.e4b5dda347cd47f9c8ecc71b7234c733:
  apiVersion: v1
  binaryData:
    value: eWVz
  data:
    key: fired/twice
  kind: ConfigMap
  metadata:
    annotations:
      postern.dev/format: "1"
      postern.dev/write: WOID65O5P4TIDYGBD33NXAV3QE
    labels:
      postern.dev/module: postern
      postern.dev/store: reports
    name: reports.e4b5dda347cd47f9c8ecc71b7234c733
    namespace: postern-store
ConfigMap postern-store/reports.schedules.200651a8b2d5912f692db89468a7d47d:
  apiVersion: v1
  binaryData:
    value: eyJmb3JtYXQiOjEsInNpbmNlIjoiMjAyNi0xMi0yOVQyMDowODoxMy44NDg0MjM0MzhaIiwiY2xhaW1lZCI6IjIwMjYtMTItMjlUMjA6MDg6MTNaIiwicnVucyI6MX0=
  data:
    key: once
  kind: ConfigMap
  metadata:
    annotations:
      postern.dev/format: "1"
      postern.dev/write: 774JVDTZRORVN5S7F6SIQTZAEA
    labels:
      postern.dev/module: postern
      postern.dev/store: reports.schedules
    name: reports.schedules.200651a8b2d5912f692db89468a7d47d
    namespace: postern-store
ConfigMap postern-store/reports.schedules.dc8ffdbf2736dbdf39508017ac594e0d:
  apiVersion: v1
  binaryData:
    value: eyJmb3JtYXQiOjEsInNpbmNlIjoiMjAyNi0xMi0yOVQyMDowODoxMy44NDg0MzIzNzRaIiwiY2xhaW1lZCI6IjIwMjYtMTItMjlUMjA6MDg6MTNaIiwicnVucyI6MX0=
  data:
    key: twice
  kind: ConfigMap
  metadata:
    annotations:
      postern.dev/format: "1"
      postern.dev/write: PV62BTJCKAZL6GKUDICLFD3ORK
    labels:
      postern.dev/module: postern
      postern.dev/store: reports.schedules
    name: reports.schedules.dc8ffdbf2736dbdf39508017ac594e0d
    namespace: postern-store
ConfigMap pr-main-560722/settings:
  apiVersion: v1
  data:
    commit: "8202758"
    greeting: héllo
  kind: ConfigMap
  metadata:
    annotations:
      postern.dev/hash: 53d03194ae669e74e8fa
    labels:
      postern.dev/environment: main-560722
      postern.dev/module: postern
    managedFields:
    - apiVersion: v1
      fieldsType: FieldsV1
      fieldsV1:
        f:data:
          f:commit: {}
          f:greeting: {}
        f:metadata:
          f:annotations:
            f:postern.dev/hash: {}
          f:labels:
            f:postern.dev/environment: {}
            f:postern.dev/module: {}
      manager: postern/main-560722
      operation: Apply
      time: "2026-12-29T20:08:15Z"
    name: settings
    namespace: pr-main-560722
ConfigMap pr-shop-12-5aaf76/settings:
  apiVersion: v1
  data:
    text: one
  kind: ConfigMap
  metadata:
    annotations:
      postern.dev/hash: 70c6afbcf46c8e9f6501
    labels:
      postern.dev/environment: shop-12-5aaf76
      postern.dev/module: postern
    managedFields:
    - apiVersion: v1
      fieldsType: FieldsV1
      fieldsV1:
        f:data:
          f:text: {}
        f:metadata:
          f:annotations:
            f:postern.dev/hash: {}
          f:labels:
            f:postern.dev/environment: {}
            f:postern.dev/module: {}
      manager: postern/shop-12-5aaf76
      operation: Apply
      time: "2026-12-29T20:08:14Z"
    name: settings
    namespace: pr-shop-12-5aaf76
CustomResourceDefinition /databases.example.com:
  apiVersion: apiextensions.k8s.io/v1
  kind: CustomResourceDefinition
  metadata:
    annotations:
      postern.dev/hash: 57d1f00705aacabe13db
    labels:
      postern.dev/module: postern
      postern.dev/shared: "true"
    managedFields:
    - apiVersion: apiextensions.k8s.io/v1
      fieldsType: FieldsV1
      fieldsV1:
        f:metadata:
          f:annotations:
            f:postern.dev/hash: {}
          f:labels:
            f:postern.dev/module: {}
            f:postern.dev/shared: {}
        f:spec:
          f:group: {}
          f:names:
            f:kind: {}
            f:plural: {}
          f:scope: {}
          f:versions: {}
      manager: postern.shared
      operation: Apply
      time: "2026-12-29T20:08:15Z"
    name: databases.example.com
  spec:
    conversion:
      strategy: None
    group: example.com
    names:
      kind: Database
      listKind: DatabaseList
      plural: databases
      singular: database
    scope: Namespaced
    versions:
    - name: v1
      schema:
        openAPIV3Schema:
          type: object
          x-kubernetes-preserve-unknown-fields: true
      served: true
      storage: true
Database postern-registry/primary:
  apiVersion: example.com/v1
  kind: Database
  metadata:
    annotations:
      postern.dev/hash: 60ae62078cc85c9e8a81
      postern.dev/singleton: primary
    labels:
      postern.dev/module: postern
      postern.dev/shared: "true"
    managedFields:
    - apiVersion: example.com/v1
      fieldsType: FieldsV1
      fieldsV1:
        f:metadata:
          f:annotations:
            f:postern.dev/hash: {}
            f:postern.dev/singleton: {}
          f:labels:
            f:postern.dev/module: {}
            f:postern.dev/shared: {}
        f:spec:
          .: {}
          f:size: {}
      manager: postern.shared
      operation: Apply
      time: "2026-12-29T20:08:15Z"
    name: primary
    namespace: postern-registry
  spec:
    size: large
Database pr-main-560722/orders:
  apiVersion: example.com/v1
  kind: Database
  metadata:
    annotations:
      postern.dev/hash: f2ebd936959a34c8588e
    labels:
      postern.dev/environment: main-560722
      postern.dev/module: postern
    managedFields:
    - apiVersion: example.com/v1
      fieldsType: FieldsV1
      fieldsV1:
        f:metadata:
          f:annotations:
            f:postern.dev/hash: {}
          f:labels:
            f:postern.dev/environment: {}
            f:postern.dev/module: {}
        f:spec:
          .: {}
          f:size: {}
      manager: postern/main-560722
      operation: Apply
      time: "2026-12-29T20:08:15Z"
    name: orders
    namespace: pr-main-560722
  spec:
    size: small
Deployment installed-system/installed:
  apiVersion: apps/v1
  kind: Deployment
  metadata:
    annotations:
      deployment.kubernetes.io/revision: "1"
      postern.dev/hash: ab6182b301da78b2d702
    labels:
      app.kubernetes.io/component: admission
      postern.dev/installed: "true"
      postern.dev/module: installed
    managedFields:
    - apiVersion: apps/v1
      fieldsType: FieldsV1
      fieldsV1:
        f:metadata:
          f:annotations:
            f:postern.dev/hash: {}
          f:labels:
            f:app.kubernetes.io/component: {}
            f:postern.dev/installed: {}
            f:postern.dev/module: {}
        f:spec:
          f:replicas: {}
          f:selector: {}
          f:strategy:
            f:rollingUpdate:
              f:maxSurge: {}
              f:maxUnavailable: {}
          f:template:
            f:metadata:
              f:annotations:
                f:postern.dev/content-hash: {}
              f:labels:
                f:app.kubernetes.io/component: {}
                f:postern.dev/installed: {}
                f:postern.dev/module: {}
            f:spec:
              f:containers:
                k:{"name":"postern"}:
                  .: {}
                  f:args: {}
                  f:env:
                    k:{"name":"POSTERN_API_TOKEN_FROM"}:
                      .: {}
                      f:name: {}
                      f:value: {}
                    k:{"name":"POSTERN_CONFIG"}:
                      .: {}
                      f:name: {}
                      f:value: {}
                    k:{"name":"POSTERN_FUNCTIONS"}:
                      .: {}
                      f:name: {}
                      f:value: {}
                    k:{"name":"POSTERN_LISTEN"}:
                      .: {}
                      f:name: {}
                      f:value: {}
                    k:{"name":"POSTERN_UPKEEP_CERTIFICATE"}:
                      .: {}
                      f:name: {}
                      f:value: {}
                    k:{"name":"POSTERN_UPKEEP_RULES"}:
                      .: {}
                      f:name: {}
                      f:value: {}
                    k:{"name":"POSTERN_WEBHOOK_SECRET_FROM"}:
                      .: {}
                      f:name: {}
                      f:value: {}
                  f:image: {}
                  f:imagePullPolicy: {}
                  f:livenessProbe:
                    f:httpGet:
                      f:path: {}
                      f:port: {}
                      f:scheme: {}
                    f:timeoutSeconds: {}
                  f:name: {}
                  f:ports:
                    k:{"containerPort":8443,"protocol":"TCP"}:
                      .: {}
                      f:containerPort: {}
                      f:name: {}
                  f:readinessProbe:
                    f:httpGet:
                      f:path: {}
                      f:port: {}
                      f:scheme: {}
                    f:periodSeconds: {}
                    f:timeoutSeconds: {}
                  f:resources:
                    f:limits:
                      f:memory: {}
                    f:requests:
                      f:cpu: {}
                      f:memory: {}
                  f:securityContext:
                    f:allowPrivilegeEscalation: {}
                    f:capabilities:
                      f:drop: {}
                    f:readOnlyRootFilesystem: {}
                  f:startupProbe:
                    f:failureThreshold: {}
                    f:httpGet:
                      f:path: {}
                      f:port: {}
                      f:scheme: {}
                    f:periodSeconds: {}
                  f:volumeMounts:
                    k:{"mountPath":"/etc/postern"}:
                      .: {}
                      f:mountPath: {}
                      f:name: {}
                      f:readOnly: {}
                    k:{"mountPath":"/tmp"}:
                      .: {}
                      f:mountPath: {}
                      f:name: {}
              f:enableServiceLinks: {}
              f:securityContext:
                f:runAsNonRoot: {}
                f:seccompProfile:
                  f:type: {}
              f:serviceAccountName: {}
              f:terminationGracePeriodSeconds: {}
              f:topologySpreadConstraints:
                k:{"topologyKey":"kubernetes.io/hostname","whenUnsatisfiable":"ScheduleAnyway"}:
                  .: {}
                  f:labelSelector: {}
                  f:maxSkew: {}
                  f:topologyKey: {}
                  f:whenUnsatisfiable: {}
              f:volumes:
                k:{"name":"postern"}:
                  .: {}
                  f:name: {}
                  f:projected:
                    f:sources: {}
                k:{"name":"postern-tmp"}:
                  .: {}
                  f:emptyDir:
                    f:sizeLimit: {}
                  f:name: {}
      manager: postern-install
      operation: Apply
      time: "2026-12-29T20:08:19Z"
    name: installed
    namespace: installed-system
  spec:
    progressDeadlineSeconds: 600
    replicas: 2
    revisionHistoryLimit: 10
    selector:
      matchLabels:
        app.kubernetes.io/component: admission
        postern.dev/module: installed
    strategy:
      rollingUpdate:
        maxSurge: 1
        maxUnavailable: 0
      type: RollingUpdate
    template:
      metadata:
        annotations:
          postern.dev/content-hash: 5b8b919759b558f69def8807f8fa594e54501ecfd5b639d46ee7313f2dd69e50
        labels:
          app.kubernetes.io/component: admission
          postern.dev/installed: "true"
          postern.dev/module: installed
      spec:
        containers:
        - args:
          - serve
          env:
          - name: POSTERN_API_TOKEN_FROM
            value: file:/etc/postern/secrets/monitorToken
          - name: POSTERN_CONFIG
            value: /etc/postern/postern.yaml
          - name: POSTERN_FUNCTIONS
            value: mutate,validate,monitor,doctor
          - name: POSTERN_LISTEN
            value: :8443
          - name: POSTERN_UPKEEP_CERTIFICATE
            value: "true"
          - name: POSTERN_UPKEEP_RULES
            value: report
          - name: POSTERN_WEBHOOK_SECRET_FROM
            value: file:/etc/postern/secrets/webhookSecret
          image: example.com/postern:1
          imagePullPolicy: IfNotPresent
          livenessProbe:
            failureThreshold: 3
            httpGet:
              path: /healthz
              port: https
              scheme: HTTPS
            periodSeconds: 10
            successThreshold: 1
            timeoutSeconds: 5
          name: postern
          ports:
          - containerPort: 8443
            name: https
            protocol: TCP
          readinessProbe:
            failureThreshold: 3
            httpGet:
              path: /readyz
              port: https
              scheme: HTTPS
            periodSeconds: 2
            successThreshold: 1
            timeoutSeconds: 2
          resources:
            limits:
              memory: 512Mi
            requests:
              cpu: 100m
              memory: 128Mi
          securityContext:
            allowPrivilegeEscalation: false
            capabilities:
              drop:
              - ALL
            readOnlyRootFilesystem: true
          startupProbe:
            failureThreshold: 120
            httpGet:
              path: /healthz
              port: https
              scheme: HTTPS
            periodSeconds: 1
            successThreshold: 1
            timeoutSeconds: 1
          terminationMessagePath: /dev/termination-log
          terminationMessagePolicy: File
          volumeMounts:
          - mountPath: /etc/postern
            name: postern
            readOnly: true
          - mountPath: /tmp
            name: postern-tmp
        dnsPolicy: ClusterFirst
        enableServiceLinks: false
        restartPolicy: Always
        schedulerName: default-scheduler
        securityContext:
          runAsNonRoot: true
          seccompProfile:
            type: RuntimeDefault
        serviceAccount: installed
        serviceAccountName: installed
        terminationGracePeriodSeconds: 45
        topologySpreadConstraints:
        - labelSelector:
            matchLabels:
              app.kubernetes.io/component: admission
              postern.dev/module: installed
          maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
        volumes:
        - name: postern
          projected:
            defaultMode: 420
            sources:
            - configMap:
                items:
                - key: postern.yaml
                  path: postern.yaml
                name: installed-config
            - secret:
                items:
                - key: monitorToken
                  path: secrets/monitorToken
                - key: webhookSecret
                  path: secrets/webhookSecret
                name: installed-secrets
        - emptyDir:
            sizeLimit: 512Mi
          name: postern-tmp
Deployment installed-system/installed-provisioner:
  apiVersion: apps/v1
  kind: Deployment
  metadata:
    annotations:
      deployment.kubernetes.io/revision: "1"
      postern.dev/hash: 6ba99d3bc6c0a3516aba
    labels:
      app.kubernetes.io/component: provisioner
      postern.dev/installed: "true"
      postern.dev/module: installed
    managedFields:
    - apiVersion: apps/v1
      fieldsType: FieldsV1
      fieldsV1:
        f:metadata:
          f:annotations:
            f:postern.dev/hash: {}
          f:labels:
            f:app.kubernetes.io/component: {}
            f:postern.dev/installed: {}
            f:postern.dev/module: {}
        f:spec:
          f:replicas: {}
          f:selector: {}
          f:strategy:
            f:rollingUpdate:
              f:maxSurge: {}
              f:maxUnavailable: {}
          f:template:
            f:metadata:
              f:annotations:
                f:postern.dev/content-hash: {}
              f:labels:
                f:app.kubernetes.io/component: {}
                f:postern.dev/installed: {}
                f:postern.dev/module: {}
            f:spec:
              f:containers:
                k:{"name":"postern"}:
                  .: {}
                  f:args: {}
                  f:env:
                    k:{"name":"POSTERN_API_TOKEN_FROM"}:
                      .: {}
                      f:name: {}
                      f:value: {}
                    k:{"name":"POSTERN_CONFIG"}:
                      .: {}
                      f:name: {}
                      f:value: {}
                    k:{"name":"POSTERN_FUNCTIONS"}:
                      .: {}
                      f:name: {}
                      f:value: {}
                    k:{"name":"POSTERN_LISTEN"}:
                      .: {}
                      f:name: {}
                      f:value: {}
                  f:image: {}
                  f:imagePullPolicy: {}
                  f:livenessProbe:
                    f:httpGet:
                      f:path: {}
                      f:port: {}
                      f:scheme: {}
                    f:timeoutSeconds: {}
                  f:name: {}
                  f:ports:
                    k:{"containerPort":8080,"protocol":"TCP"}:
                      .: {}
                      f:containerPort: {}
                      f:name: {}
                  f:readinessProbe:
                    f:httpGet:
                      f:path: {}
                      f:port: {}
                      f:scheme: {}
                    f:periodSeconds: {}
                    f:timeoutSeconds: {}
                  f:resources:
                    f:limits:
                      f:memory: {}
                    f:requests:
                      f:cpu: {}
                      f:memory: {}
                  f:securityContext:
                    f:allowPrivilegeEscalation: {}
                    f:capabilities:
                      f:drop: {}
                    f:readOnlyRootFilesystem: {}
                  f:startupProbe:
                    f:failureThreshold: {}
                    f:httpGet:
                      f:path: {}
                      f:port: {}
                      f:scheme: {}
                    f:periodSeconds: {}
                  f:volumeMounts:
                    k:{"mountPath":"/etc/postern"}:
                      .: {}
                      f:mountPath: {}
                      f:name: {}
                      f:readOnly: {}
                    k:{"mountPath":"/tmp"}:
                      .: {}
                      f:mountPath: {}
                      f:name: {}
              f:enableServiceLinks: {}
              f:securityContext:
                f:runAsNonRoot: {}
                f:seccompProfile:
                  f:type: {}
              f:serviceAccountName: {}
              f:terminationGracePeriodSeconds: {}
              f:topologySpreadConstraints:
                k:{"topologyKey":"kubernetes.io/hostname","whenUnsatisfiable":"ScheduleAnyway"}:
                  .: {}
                  f:labelSelector: {}
                  f:maxSkew: {}
                  f:topologyKey: {}
                  f:whenUnsatisfiable: {}
              f:volumes:
                k:{"name":"postern"}:
                  .: {}
                  f:name: {}
                  f:projected:
                    f:sources: {}
                k:{"name":"postern-tmp"}:
                  .: {}
                  f:emptyDir:
                    f:sizeLimit: {}
                  f:name: {}
      manager: postern-install
      operation: Apply
      time: "2026-12-29T20:08:19Z"
    name: installed-provisioner
    namespace: installed-system
  spec:
    progressDeadlineSeconds: 600
    replicas: 1
    revisionHistoryLimit: 10
    selector:
      matchLabels:
        app.kubernetes.io/component: provisioner
        postern.dev/module: installed
    strategy:
      rollingUpdate:
        maxSurge: 1
        maxUnavailable: 0
      type: RollingUpdate
    template:
      metadata:
        annotations:
          postern.dev/content-hash: a16e852e07f78634b5b0ae021f0b7b96da87fdfcc43c3ec1b4cece686c6b5d00
        labels:
          app.kubernetes.io/component: provisioner
          postern.dev/installed: "true"
          postern.dev/module: installed
      spec:
        containers:
        - args:
          - serve
          env:
          - name: POSTERN_API_TOKEN_FROM
            value: file:/etc/postern/secrets/apiToken
          - name: POSTERN_CONFIG
            value: /etc/postern/postern.yaml
          - name: POSTERN_FUNCTIONS
            value: provision,status,teardown,runs,events,tick,doctor,console
          - name: POSTERN_LISTEN
            value: :8080
          image: example.com/postern:1
          imagePullPolicy: IfNotPresent
          livenessProbe:
            failureThreshold: 3
            httpGet:
              path: /healthz
              port: http
              scheme: HTTP
            periodSeconds: 10
            successThreshold: 1
            timeoutSeconds: 5
          name: postern
          ports:
          - containerPort: 8080
            name: http
            protocol: TCP
          readinessProbe:
            failureThreshold: 3
            httpGet:
              path: /readyz
              port: http
              scheme: HTTP
            periodSeconds: 2
            successThreshold: 1
            timeoutSeconds: 2
          resources:
            limits:
              memory: 1Gi
            requests:
              cpu: 100m
              memory: 128Mi
          securityContext:
            allowPrivilegeEscalation: false
            capabilities:
              drop:
              - ALL
            readOnlyRootFilesystem: true
          startupProbe:
            failureThreshold: 120
            httpGet:
              path: /healthz
              port: http
              scheme: HTTP
            periodSeconds: 1
            successThreshold: 1
            timeoutSeconds: 1
          terminationMessagePath: /dev/termination-log
          terminationMessagePolicy: File
          volumeMounts:
          - mountPath: /etc/postern
            name: postern
            readOnly: true
          - mountPath: /tmp
            name: postern-tmp
        dnsPolicy: ClusterFirst
        enableServiceLinks: false
        restartPolicy: Always
        schedulerName: default-scheduler
        securityContext:
          runAsNonRoot: true
          seccompProfile:
            type: RuntimeDefault
        serviceAccount: installed-provisioner
        serviceAccountName: installed-provisioner
        terminationGracePeriodSeconds: 45
        topologySpreadConstraints:
        - labelSelector:
            matchLabels:
              app.kubernetes.io/component: provisioner
              postern.dev/module: installed
          maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
        volumes:
        - name: postern
          projected:
            defaultMode: 420
            sources:
            - configMap:
                items:
                - key: postern.yaml
                  path: postern.yaml
                name: installed-config
            - secret:
                items:
                - key: apiToken
                  path: secrets/apiToken
                name: installed-secrets
        - emptyDir:
            sizeLimit: 512Mi
          name: postern-tmp
Deployment installed-system/installed-watcher:
  apiVersion: apps/v1
  kind: Deployment
  metadata:
    annotations:
      deployment.kubernetes.io/revision: "1"
      postern.dev/hash: a9bedfa1bdd3de71796d
    labels:
      app.kubernetes.io/component: watcher
      postern.dev/installed: "true"
      postern.dev/module: installed
    managedFields:
    - apiVersion: apps/v1
      fieldsType: FieldsV1
      fieldsV1:
        f:metadata:
          f:annotations:
            f:postern.dev/hash: {}
          f:labels:
            f:app.kubernetes.io/component: {}
            f:postern.dev/installed: {}
            f:postern.dev/module: {}
        f:spec:
          f:replicas: {}
          f:selector: {}
          f:strategy:
            f:rollingUpdate:
              f:maxSurge: {}
              f:maxUnavailable: {}
          f:template:
            f:metadata:
              f:annotations:
                f:postern.dev/content-hash: {}
              f:labels:
                f:app.kubernetes.io/component: {}
                f:postern.dev/installed: {}
                f:postern.dev/module: {}
            f:spec:
              f:containers:
                k:{"name":"postern"}:
                  .: {}
                  f:args: {}
                  f:env:
                    k:{"name":"POSTERN_API_TOKEN_FROM"}:
                      .: {}
                      f:name: {}
                      f:value: {}
                    k:{"name":"POSTERN_CONFIG"}:
                      .: {}
                      f:name: {}
                      f:value: {}
                    k:{"name":"POSTERN_FUNCTIONS"}:
                      .: {}
                      f:name: {}
                      f:value: {}
                    k:{"name":"POSTERN_LISTEN"}:
                      .: {}
                      f:name: {}
                      f:value: {}
                  f:image: {}
                  f:imagePullPolicy: {}
                  f:livenessProbe:
                    f:httpGet:
                      f:path: {}
                      f:port: {}
                      f:scheme: {}
                    f:timeoutSeconds: {}
                  f:name: {}
                  f:ports:
                    k:{"containerPort":8080,"protocol":"TCP"}:
                      .: {}
                      f:containerPort: {}
                      f:name: {}
                  f:readinessProbe:
                    f:httpGet:
                      f:path: {}
                      f:port: {}
                      f:scheme: {}
                    f:periodSeconds: {}
                    f:timeoutSeconds: {}
                  f:resources:
                    f:limits:
                      f:memory: {}
                    f:requests:
                      f:cpu: {}
                      f:memory: {}
                  f:securityContext:
                    f:allowPrivilegeEscalation: {}
                    f:capabilities:
                      f:drop: {}
                    f:readOnlyRootFilesystem: {}
                  f:startupProbe:
                    f:failureThreshold: {}
                    f:httpGet:
                      f:path: {}
                      f:port: {}
                      f:scheme: {}
                    f:periodSeconds: {}
                  f:volumeMounts:
                    k:{"mountPath":"/etc/postern"}:
                      .: {}
                      f:mountPath: {}
                      f:name: {}
                      f:readOnly: {}
                    k:{"mountPath":"/tmp"}:
                      .: {}
                      f:mountPath: {}
                      f:name: {}
              f:enableServiceLinks: {}
              f:securityContext:
                f:runAsNonRoot: {}
                f:seccompProfile:
                  f:type: {}
              f:serviceAccountName: {}
              f:terminationGracePeriodSeconds: {}
              f:topologySpreadConstraints:
                k:{"topologyKey":"kubernetes.io/hostname","whenUnsatisfiable":"ScheduleAnyway"}:
                  .: {}
                  f:labelSelector: {}
                  f:maxSkew: {}
                  f:topologyKey: {}
                  f:whenUnsatisfiable: {}
              f:volumes:
                k:{"name":"postern"}:
                  .: {}
                  f:name: {}
                  f:projected:
                    f:sources: {}
                k:{"name":"postern-tmp"}:
                  .: {}
                  f:emptyDir:
                    f:sizeLimit: {}
                  f:name: {}
      manager: postern-install
      operation: Apply
      time: "2026-12-29T20:08:20Z"
    name: installed-watcher
    namespace: installed-system
  spec:
    progressDeadlineSeconds: 600
    replicas: 1
    revisionHistoryLimit: 10
    selector:
      matchLabels:
        app.kubernetes.io/component: watcher
        postern.dev/module: installed
    strategy:
      rollingUpdate:
        maxSurge: 1
        maxUnavailable: 0
      type: RollingUpdate
    template:
      metadata:
        annotations:
          postern.dev/content-hash: 8440f8fd1f624509f7fbb31a4b1b510cee5c77c95a6ede0011ddd78c74507196
        labels:
          app.kubernetes.io/component: watcher
          postern.dev/installed: "true"
          postern.dev/module: installed
      spec:
        containers:
        - args:
          - serve
          env:
          - name: POSTERN_API_TOKEN_FROM
            value: file:/etc/postern/secrets/monitorToken
          - name: POSTERN_CONFIG
            value: /etc/postern/postern.yaml
          - name: POSTERN_FUNCTIONS
            value: watch,doctor,tick
          - name: POSTERN_LISTEN
            value: :8080
          image: example.com/postern:1
          imagePullPolicy: IfNotPresent
          livenessProbe:
            failureThreshold: 3
            httpGet:
              path: /healthz
              port: http
              scheme: HTTP
            periodSeconds: 10
            successThreshold: 1
            timeoutSeconds: 5
          name: postern
          ports:
          - containerPort: 8080
            name: http
            protocol: TCP
          readinessProbe:
            failureThreshold: 3
            httpGet:
              path: /readyz
              port: http
              scheme: HTTP
            periodSeconds: 2
            successThreshold: 1
            timeoutSeconds: 2
          resources:
            limits:
              memory: 512Mi
            requests:
              cpu: 100m
              memory: 128Mi
          securityContext:
            allowPrivilegeEscalation: false
            capabilities:
              drop:
              - ALL
            readOnlyRootFilesystem: true
          startupProbe:
            failureThreshold: 120
            httpGet:
              path: /healthz
              port: http
              scheme: HTTP
            periodSeconds: 1
            successThreshold: 1
            timeoutSeconds: 1
          terminationMessagePath: /dev/termination-log
          terminationMessagePolicy: File
          volumeMounts:
          - mountPath: /etc/postern
            name: postern
            readOnly: true
          - mountPath: /tmp
            name: postern-tmp
        dnsPolicy: ClusterFirst
        enableServiceLinks: false
        restartPolicy: Always
        schedulerName: default-scheduler
        securityContext:
          runAsNonRoot: true
          seccompProfile:
            type: RuntimeDefault
        serviceAccount: installed-watcher
        serviceAccountName: installed-watcher
        terminationGracePeriodSeconds: 45
        topologySpreadConstraints:
        - labelSelector:
            matchLabels:
              app.kubernetes.io/component: watcher
              postern.dev/module: installed
          maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
        volumes:
        - name: postern
          projected:
            defaultMode: 420
            sources:
            - configMap:
                items:
                - key: postern.yaml
                  path: postern.yaml
                name: installed-config
            - secret:
                items:
                - key: monitorToken
                  path: secrets/monitorToken
                name: installed-secrets
        - emptyDir:
            sizeLimit: 512Mi
          name: postern-tmp
Deployment pr-main-560722/web:
  apiVersion: apps/v1
  kind: Deployment
  metadata:
    annotations:
      deployment.kubernetes.io/revision: "1"
      postern.dev/depends-on: Database/orders
      postern.dev/hash: 77e4cacda3dc5608fe4a
    labels:
      postern.dev/environment: main-560722
      postern.dev/module: postern
    managedFields:
    - apiVersion: apps/v1
      fieldsType: FieldsV1
      fieldsV1:
        f:metadata:
          f:annotations:
            f:postern.dev/depends-on: {}
            f:postern.dev/hash: {}
          f:labels:
            f:postern.dev/environment: {}
            f:postern.dev/module: {}
        f:spec:
          f:selector: {}
          f:template:
            f:metadata:
              f:labels:
                f:app: {}
            f:spec:
              f:containers:
                k:{"name":"app"}:
                  .: {}
                  f:image: {}
                  f:name: {}
      manager: postern/main-560722
      operation: Apply
      time: "2026-12-29T20:08:15Z"
    name: web
    namespace: pr-main-560722
  spec:
    progressDeadlineSeconds: 600
    replicas: 1
    revisionHistoryLimit: 10
    selector:
      matchLabels:
        app: web
    strategy:
      rollingUpdate:
        maxSurge: 25%
        maxUnavailable: 25%
      type: RollingUpdate
    template:
      metadata:
        labels:
          app: web
      spec:
        containers:
        - image: example.com/web:1
          imagePullPolicy: IfNotPresent
          name: app
          resources: {}
          terminationMessagePath: /dev/termination-log
          terminationMessagePolicy: File
        dnsPolicy: ClusterFirst
        restartPolicy: Always
        schedulerName: default-scheduler
        securityContext: {}
        terminationGracePeriodSeconds: 30
Ingress pr-main-560722/web:
  apiVersion: networking.k8s.io/v1
  kind: Ingress
  metadata:
    annotations:
      postern.dev/hash: 03cef23c605c2ee78d99
    labels:
      postern.dev/environment: main-560722
      postern.dev/module: postern
    managedFields:
    - apiVersion: networking.k8s.io/v1
      fieldsType: FieldsV1
      fieldsV1:
        f:metadata:
          f:annotations:
            f:postern.dev/hash: {}
          f:labels:
            f:postern.dev/environment: {}
            f:postern.dev/module: {}
        f:spec:
          f:rules: {}
      manager: postern/main-560722
      operation: Apply
      time: "2026-12-29T20:08:15Z"
    name: web
    namespace: pr-main-560722
  spec:
    rules:
    - host: main-560722.preview.example.com
Namespace /installed-store:
  apiVersion: v1
  kind: Namespace
  metadata:
    annotations:
      postern.dev/hash: 5018abf0c79b484b7233
    labels:
      kubernetes.io/metadata.name: installed-store
      postern.dev/module: installed
    managedFields:
    - apiVersion: v1
      fieldsType: FieldsV1
      fieldsV1:
        f:metadata:
          f:annotations:
            f:postern.dev/hash: {}
          f:labels:
            f:postern.dev/module: {}
      manager: postern-install
      operation: Apply
      time: "2026-12-29T20:08:18Z"
    name: installed-store
  spec:
    finalizers:
    - kubernetes
Namespace /installed-system:
  apiVersion: v1
  kind: Namespace
  metadata:
    annotations:
      postern.dev/hash: b12f247fe4aa78274572
    labels:
      kubernetes.io/metadata.name: installed-system
      postern.dev/module: installed
    managedFields:
    - apiVersion: v1
      fieldsType: FieldsV1
      fieldsV1:
        f:metadata:
          f:annotations:
            f:postern.dev/hash: {}
          f:labels:
            f:postern.dev/module: {}
      manager: postern-install
      operation: Apply
      time: "2026-12-29T20:08:18Z"
    name: installed-system
  spec:
    finalizers:
    - kubernetes
Namespace /postern-registry:
  apiVersion: v1
  kind: Namespace
  metadata:
    labels:
      kubernetes.io/metadata.name: postern-registry
      postern.dev/module: postern
    name: postern-registry
  spec:
    finalizers:
    - kubernetes
Namespace /postern-store:
  apiVersion: v1
  kind: Namespace
  metadata:
    labels:
      kubernetes.io/metadata.name: postern-store
      postern.dev/module: postern
    name: postern-store
  spec:
    finalizers:
    - kubernetes
Namespace /postern-system:
  apiVersion: v1
  kind: Namespace
  metadata:
    labels:
      kubernetes.io/metadata.name: postern-system
      postern.dev/module: postern
    name: postern-system
  spec:
    finalizers:
    - kubernetes
Namespace /pr-main-560722:
  apiVersion: v1
  kind: Namespace
  metadata:
    annotations:
      postern.dev/annotations: ""
      postern.dev/labels: postern.dev/environment postern.dev/module
      postern.dev/life: u3xnrl65ko
    labels:
      kubernetes.io/metadata.name: pr-main-560722
      postern.dev/environment: main-560722
      postern.dev/module: postern
    name: pr-main-560722
  spec:
    finalizers:
    - kubernetes
Namespace /pr-refused-9cfcf0:
  apiVersion: v1
  kind: Namespace
  metadata:
    annotations:
      postern.dev/annotations: ""
      postern.dev/labels: postern.dev/environment postern.dev/module
      postern.dev/life: ru7jc4tglj
    labels:
      kubernetes.io/metadata.name: pr-refused-9cfcf0
      postern.dev/environment: refused-9cfcf0
      postern.dev/module: postern
    name: pr-refused-9cfcf0
  spec:
    finalizers:
    - kubernetes
Namespace /pr-shop-12-5aaf76:
  apiVersion: v1
  kind: Namespace
  metadata:
    annotations:
      postern.dev/annotations: ""
      postern.dev/labels: postern.dev/environment postern.dev/module
      postern.dev/life: gdlta4htgr
    labels:
      kubernetes.io/metadata.name: pr-shop-12-5aaf76
      postern.dev/environment: shop-12-5aaf76
      postern.dev/module: postern
    name: pr-shop-12-5aaf76
  spec:
    finalizers:
    - kubernetes
Pod default/run-build-7-1e4401:
  apiVersion: v1
  kind: Pod
  metadata:
    annotations:
      postern.dev/expires-at: "2052-02-03T12:50:03.250575296Z"
      postern.dev/format: "1"
      postern.dev/run: build-7
    labels:
      postern.dev/module: postern
      postern.dev/runner: default
    name: run-build-7-1e4401
    namespace: default
  spec:
    activeDeadlineSeconds: 86400
    automountServiceAccountToken: false
    containers:
    - env:
      - name: PORT
        value: "8080"
      - name: POSTERN_RUN
        value: build-7
      image: example.com/runner:1
      imagePullPolicy: IfNotPresent
      name: runner
      ports:
      - containerPort: 8080
        name: http
        protocol: TCP
      readinessProbe:
        failureThreshold: 3
        periodSeconds: 1
        successThreshold: 1
        tcpSocket:
          port: 8080
        timeoutSeconds: 1
      resources: {}
      securityContext:
        allowPrivilegeEscalation: false
        capabilities:
          drop:
          - ALL
      terminationMessagePath: /dev/termination-log
      terminationMessagePolicy: File
    dnsPolicy: ClusterFirst
    enableServiceLinks: false
    nodeName: sandbox
    preemptionPolicy: PreemptLowerPriority
    priority: 0
    restartPolicy: Never
    schedulerName: default-scheduler
    securityContext:
      runAsNonRoot: true
      runAsUser: 65532
      seccompProfile:
        type: RuntimeDefault
    serviceAccount: default
    serviceAccountName: default
    terminationGracePeriodSeconds: 30
    tolerations:
    - effect: NoExecute
      key: node.kubernetes.io/not-ready
      operator: Exists
      tolerationSeconds: 300
    - effect: NoExecute
      key: node.kubernetes.io/unreachable
      operator: Exists
      tolerationSeconds: 300
ResourceQuota pr-main-560722/postern:
  apiVersion: v1
  kind: ResourceQuota
  metadata:
    annotations:
      postern.dev/hash: 913a2ae444fdc7acaf6e
    labels:
      postern.dev/environment: main-560722
      postern.dev/module: postern
    managedFields:
    - apiVersion: v1
      fieldsType: FieldsV1
      fieldsV1:
        f:metadata:
          f:annotations:
            f:postern.dev/hash: {}
          f:labels:
            f:postern.dev/environment: {}
            f:postern.dev/module: {}
        f:spec:
          f:hard:
            f:pods: {}
      manager: postern/main-560722
      operation: Apply
      time: "2026-12-29T20:08:15Z"
    name: postern
    namespace: pr-main-560722
  spec:
    hard:
      pods: "20"
Secret installed-system/installed-ca:
  apiVersion: v1
  data:
    tls.crt: LS0tLS1CRUdJTiBDRVJUSUZJQ0FURS0tLS0tCk1JSUJkakNDQVIyZ0F3SUJBZ0lVRVZWanhHdkJiTVg3U3o1S2JHbEVDWmxGMXlnd0NnWUlLb1pJemowRUF3SXcKRnpFVk1CTUdBMVVFQXhNTWFXNXpkR0ZzYkdWa0xXTmhNQ0FYRFRJMk1USXlPVEU1TURneE4xb1lEekl4TWpZeApNakExTWpBd09ERTNXakFYTVJVd0V3WURWUVFERXd4cGJuTjBZV3hzWldRdFkyRXdXVEFUQmdjcWhrak9QUUlCCkJnZ3Foa2pPUFFNQkJ3TkNBQVIrS2lNMnh6d1F0VGc0cjlUY09EenY1U2pjR1U1cWVqbHVWZUQ2eU5LTHF4YXIKdUUzVnJ1RnFsb1ZzVk9jcUZoWDRma2dXSm8zTm5mLytMYVZjelF1MW8wVXdRekFPQmdOVkhROEJBZjhFQkFNQwpBZ1F3RWdZRFZSMFRBUUgvQkFnd0JnRUIvd0lCQURBZEJnTlZIUTRFRmdRVXJkUnhCNzRtVjBPeE83OXpHSnRJCjY5QkJLS3N3Q2dZSUtvWkl6ajBFQXdJRFJ3QXdSQUlnVENPbmVobzBFQkpqQXNUMzhvWVlYSlA0ZmpQdTNyYTkKNTNDSGlkRUpTR1FDSURJZWxFL0lVa29XOFlTaWJrQXRFanFIWGFHcTFrYUx3ek10YUJkeVBTQzMKLS0tLS1FTkQgQ0VSVElGSUNBVEUtLS0tLQo=
    tls.key: LS0tLS1CRUdJTiBQUklWQVRFIEtFWS0tLS0tCk1JR0hBZ0VBTUJNR0J5cUdTTTQ5QWdFR0NDcUdTTTQ5QXdFSEJHMHdhd0lCQVFRZ2w0OEwwY1dSL0tZSVRUU1AKdzZTU3NtQmtBUlozYnJLSXdOWG5FZnRmb3N1aFJBTkNBQVIrS2lNMnh6d1F0VGc0cjlUY09EenY1U2pjR1U1cQplamx1VmVENnlOS0xxeGFydUUzVnJ1RnFsb1ZzVk9jcUZoWDRma2dXSm8zTm5mLytMYVZjelF1MQotLS0tLUVORCBQUklWQVRFIEtFWS0tLS0tCg==
  kind: Secret
  metadata:
    annotations:
      postern.dev/format: "1"
      postern.dev/hash: 04da12d04f8493bf96f6
    labels:
      postern.dev/installed: "true"
      postern.dev/module: installed
    managedFields:
    - apiVersion: v1
      fieldsType: FieldsV1
      fieldsV1:
        f:data:
          f:tls.crt: {}
          f:tls.key: {}
        f:metadata:
          f:annotations:
            f:postern.dev/format: {}
            f:postern.dev/hash: {}
          f:labels:
            f:postern.dev/installed: {}
            f:postern.dev/module: {}
        f:type: {}
      manager: postern-install
      operation: Apply
      time: "2026-12-29T20:08:19Z"
    name: installed-ca
    namespace: installed-system
  type: kubernetes.io/tls
Secret installed-system/installed-secrets:
  apiVersion: v1
  data:
    apiToken: ODIyMTI4NmFiYTMyZjc2OTM0MWY3NGIwNDhjNjg1MjdhODJlYzk1YmIxMGFkZmJlYTE2NjZlYjk5ZGQ5YzBmOQ==
    monitorToken: MDU3ZjIxYjQwNTMzZmJhNjY1MDNmNDBiMGI3ZGY3YTlmNWI5Y2EyMzIwYjRkNjc1ZTJmOTc1YTY4MDlhYWJjMw==
    redisPassword: MDNhMWU3ZmUyYzgyZDQzZDU3OTM0MjdhYmQxMjhmYzUzZmIzYzU4OGQwYzkzMzkzNzdhMTAzYzQ2NTYxNWI4Yw==
    webhookSecret: ODI1OWE5NDM3YTI2Y2NiYjEwYzQ0OGM0MDE2M2FlMzMzM2NhMzJmZDYwZWE0OWFiN2VlMjZjY2EyN2NjYzY0MA==
  kind: Secret
  metadata:
    annotations:
      postern.dev/hash: 925269e7856340b39fca
    labels:
      postern.dev/installed: "true"
      postern.dev/module: installed
    managedFields:
    - apiVersion: v1
      fieldsType: FieldsV1
      fieldsV1:
        f:data:
          f:apiToken: {}
          f:monitorToken: {}
          f:redisPassword: {}
          f:webhookSecret: {}
        f:metadata:
          f:annotations:
            f:postern.dev/hash: {}
          f:labels:
            f:postern.dev/installed: {}
            f:postern.dev/module: {}
        f:type: {}
      manager: postern-install
      operation: Apply
      time: "2026-12-29T20:08:19Z"
    name: installed-secrets
    namespace: installed-system
  type: Opaque
Secret postern-system/environment.leaving-958774:
  apiVersion: v1
  data:
    record.json: eyJrZXkiOiJsZWF2aW5nIiwibGlmZSI6InNra2w0YmEzamEiLCJwdXNoIjoxLCJjcmVhdGVkQXQiOiIyMDI2LTEyLTI5VDIwOjA4OjE2LjczNloiLCJwdXNoZWRBdCI6IjIwMjYtMTItMjlUMjA6MDg6MTYuNzc3WiIsImV4cGlyZXNBdCI6IjIxMjYtMTItMDVUMjA6MDg6MTZaIiwiZGVsZXRlZEF0IjoiMjAyNi0xMi0yOVQyMDowODoxNy4wMDZaIiwibmFtZXNwYWNlIjoicHItbGVhdmluZy05NTg3NzQiLCJuYW1lc3BhY2VMYWJlbHMiOnsicG9zdGVybi5kZXYvZW52aXJvbm1lbnQiOiJsZWF2aW5nLTk1ODc3NCIsInBvc3Rlcm4uZGV2L21vZHVsZSI6InBvc3Rlcm4ifSwidmFycyI6eyJpZCI6ImxlYXZpbmctOTU4Nzc0Iiwia2V5IjoibGVhdmluZyIsIm5hbWVzcGFjZSI6InByLWxlYXZpbmctOTU4Nzc0In0sIml0ZW1zIjpbeyJhcGlWZXJzaW9uIjoidjEiLCJraW5kIjoiQ29uZmlnTWFwIiwibmFtZXNwYWNlIjoicHItbGVhdmluZy05NTg3NzQiLCJuYW1lIjoiaGVsZCIsImhhc2giOiJjODg0NjFlNDgyY2M0OGRjYjVhMSIsInNlYWwiOiJlOTgzZjJjZjZhYzQ4ZGE3MDUyMyIsImFwcGxpZWRBdCI6IjIwMjYtMTItMjlUMjA6MDg6MTYuODg2WiJ9XSwidHlwZXMiOlt7ImFwaVZlcnNpb24iOiJ2MSIsImtpbmQiOiJDb25maWdNYXAifV19
  kind: Secret
  metadata:
    annotations:
      postern.dev/format: "1"
      postern.dev/key: leaving-958774
    labels:
      index.postern.dev/blueprint: e3b0c44298fc1c149afbf4c8996fb924
      index.postern.dev/live: fcbcf165908dd18a9e49f7ff27810176
      index.postern.dev/repo: e3b0c44298fc1c149afbf4c8996fb924
      postern.dev/module: postern
      postern.dev/record: environment
    name: environment.leaving-958774
    namespace: postern-system
  type: postern.dev/record
Secret postern-system/environment.main-560722:
  apiVersion: v1
  data:
    record.json: eyJibHVlcHJpbnQiOiJkZW1vIiwia2V5IjoibWFpbiIsImxpZmUiOiJ1M3hucmw2NWtvIiwicHVzaCI6MSwiY3JlYXRlZEF0IjoiMjAyNi0xMi0yOVQyMDowODoxNS4wODFaIiwicHVzaGVkQXQiOiIyMDI2LTEyLTI5VDIwOjA4OjE1LjEwOFoiLCJleHBpcmVzQXQiOiIyMTI2LTEyLTA1VDIwOjA4OjE1WiIsInBsYW4iOnsibmFtZSI6InBsYW4ubjYzeWdtcDd6YmFudWRoYWlna2tvdmE2dGQiLCJjb3VudCI6MSwiZGlnZXN0IjoiMTBmY2Q0YTY2NzdlMGNmMmQ1YTYwM2UwZGEyZTA3OGZhZWZkN2EzMGEwMWQ4Mzk1M2U2YmFiZDRiZDYyNGZkYiJ9LCJuYW1lc3BhY2UiOiJwci1tYWluLTU2MDcyMiIsIm5hbWVzcGFjZUxhYmVscyI6eyJwb3N0ZXJuLmRldi9lbnZpcm9ubWVudCI6Im1haW4tNTYwNzIyIiwicG9zdGVybi5kZXYvbW9kdWxlIjoicG9zdGVybiJ9LCJ2YXJzIjp7ImlkIjoibWFpbi01NjA3MjIiLCJrZXkiOiJtYWluIiwibmFtZXNwYWNlIjoicHItbWFpbi01NjA3MjIiLCJzaGEiOiI4MjAyNzU4Iiwic2hvcnRTaGEiOiI4MjAyNzU4In0sInVybCI6eyJob3N0IjoibWFpbi01NjA3MjIucHJldmlldy5leGFtcGxlLmNvbSJ9LCJncmFjZSI6eyJpbWFnZSI6IjIwbTBzIn0sInNoYXJlZCI6WyJDdXN0b21SZXNvdXJjZURlZmluaXRpb24vZGF0YWJhc2VzLmV4YW1wbGUuY29tIiwicHJpbWFyeSJdLCJpdGVtcyI6W3siYXBpVmVyc2lvbiI6InYxIiwia2luZCI6IlNlY3JldCIsIm5hbWVzcGFjZSI6InByLW1haW4tNTYwNzIyIiwibmFtZSI6InJlZ2lzdHJ5IiwiY29waWVkIjp0cnVlLCJoYXNoIjoiYTk4YzMxYjk5ODgyNDU2MDgwODIiLCJzZWFsIjoiOTgyMDQyMmY3ZDQzMjg0N2NjYWQiLCJhcHBsaWVkQXQiOiIyMDI2LTEyLTI5VDIwOjA4OjE1LjI4WiJ9LHsiYXBpVmVyc2lvbiI6InYxIiwia2luZCI6IlJlc291cmNlUXVvdGEiLCJuYW1lc3BhY2UiOiJwci1tYWluLTU2MDcyMiIsIm5hbWUiOiJwb3N0ZXJuIiwiaGFzaCI6IjkxM2EyYWU0NDRmZGM3YWNhZjZlIiwic2VhbCI6ImNiYzM4ZDM1MGEzN2Y0ZTNjM2I2IiwiYXBwbGllZEF0IjoiMjAyNi0xMi0yOVQyMDowODoxNS4yN1oifSx7ImFwaVZlcnNpb24iOiJ2MSIsImtpbmQiOiJTZWNyZXQiLCJuYW1lc3BhY2UiOiJwci1tYWluLTU2MDcyMiIsIm5hbWUiOiJwYXNzd29yZCIsImhhc2giOiIxZDU5OWVmYmNjMGU5OWRiYjFlNyIsInNlYWwiOiIwMzM4MWZmYzRkYWM2NjUzM2ZjYyIsImFwcGxpZWRBdCI6IjIwMjYtMTItMjlUMjA6MDg6MTUuMjc4WiJ9LHsiYXBpVmVyc2lvbiI6InYxIiwia2luZCI6IkNvbmZpZ01hcCIsIm5hbWVzcGFjZSI6InByLW1haW4tNTYwNzIyIiwibmFtZSI6InNldHRpbmdzIiwiaGFzaCI6IjUzZDAzMTk0YWU2NjllNzRlOGZhIiwic2VhbCI6ImE1ZmY1MDMzMmE2ZWJhOWMzMDBhIiwiYXBwbGllZEF0IjoiMjAyNi0xMi0yOVQyMDowODoxNS4yNzhaIn0seyJhcGlWZXJzaW9uIjoiZXhhbXBsZS5jb20vdjEiLCJraW5kIjoiRGF0YWJhc2UiLCJuYW1lc3BhY2UiOiJwci1tYWluLTU2MDcyMiIsIm5hbWUiOiJvcmRlcnMiLCJuZWVkc1N0YWNrIjp0cnVlLCJoYXNoIjoiZjJlYmQ5MzY5NTlhMzRjODU4OGUiLCJzZWFsIjoiNWRjZDAyOTk3ZjJmZmU5MzUxYmMiLCJhcHBsaWVkQXQiOiIyMDI2LTEyLTI5VDIwOjA4OjE1LjcxWiJ9LHsiYXBpVmVyc2lvbiI6ImFwcHMvdjEiLCJraW5kIjoiRGVwbG95bWVudCIsIm5hbWVzcGFjZSI6InByLW1haW4tNTYwNzIyIiwibmFtZSI6IndlYiIsImFmdGVyIjpbNF0sImhhc2giOiI3N2U0Y2FjZGEzZGM1NjA4ZmU0YSIsInNlYWwiOiI1ZDBlZGQxZGE1MWE0ZGYxZDkyOSIsImFwcGxpZWRBdCI6IjIwMjYtMTItMjlUMjA6MDg6MTUuNzYyWiJ9LHsiYXBpVmVyc2lvbiI6Im5ldHdvcmtpbmcuazhzLmlvL3YxIiwia2luZCI6IkluZ3Jlc3MiLCJuYW1lc3BhY2UiOiJwci1tYWluLTU2MDcyMiIsIm5hbWUiOiJ3ZWIiLCJoYXNoIjoiMDNjZWYyM2M2MDVjMmVlNzhkOTkiLCJzZWFsIjoiZjQ5NGNjZjE2NDU1OTNmYWY0NGMiLCJhcHBsaWVkQXQiOiIyMDI2LTEyLTI5VDIwOjA4OjE1LjMwMVoifV0sInR5cGVzIjpbeyJhcGlWZXJzaW9uIjoidjEiLCJraW5kIjoiU2VjcmV0In0seyJhcGlWZXJzaW9uIjoidjEiLCJraW5kIjoiUmVzb3VyY2VRdW90YSJ9LHsiYXBpVmVyc2lvbiI6InYxIiwia2luZCI6IkNvbmZpZ01hcCJ9LHsiYXBpVmVyc2lvbiI6ImV4YW1wbGUuY29tL3YxIiwia2luZCI6IkRhdGFiYXNlIn0seyJhcGlWZXJzaW9uIjoiYXBwcy92MSIsImtpbmQiOiJEZXBsb3ltZW50In0seyJhcGlWZXJzaW9uIjoibmV0d29ya2luZy5rOHMuaW8vdjEiLCJraW5kIjoiSW5ncmVzcyJ9XX0=
  kind: Secret
  metadata:
    annotations:
      postern.dev/format: "1"
      postern.dev/key: main-560722
    labels:
      index.postern.dev/blueprint: 2a97516c354b68848cdbd8f54a226a0a
      index.postern.dev/live: b5bea41b6c623f7c09f1bf24dcae58eb
      index.postern.dev/repo: e3b0c44298fc1c149afbf4c8996fb924
      postern.dev/module: postern
      postern.dev/record: environment
    name: environment.main-560722
    namespace: postern-system
  type: postern.dev/record
Secret postern-system/environment.refused-9cfcf0:
  apiVersion: v1
  data:
    record.json: eyJrZXkiOiJyZWZ1c2VkIiwibGlmZSI6InJ1N2pjNHRnbGoiLCJwdXNoIjoxLCJjcmVhdGVkQXQiOiIyMDI2LTEyLTI5VDIwOjA4OjE2LjM4N1oiLCJwdXNoZWRBdCI6IjIwMjYtMTItMjlUMjA6MDg6MTYuNDA3WiIsImV4cGlyZXNBdCI6IjIxMjYtMTItMDVUMjA6MDg6MTZaIiwicGxhbiI6eyJuYW1lIjoicGxhbi5kZzczM3B6NmhjbW11bHJkcGcyM2dwdnhzaCIsImNvdW50IjoxLCJkaWdlc3QiOiI1YTU5ZGU3ZTYwMzQyOTdhY2U2NjFjYTlkZmMzZTdiMjU1ZDM3NDg4YmI1NmQyOTRlNjIxOTRiYThlY2E4ZjE2In0sIm5hbWVzcGFjZSI6InByLXJlZnVzZWQtOWNmY2YwIiwibmFtZXNwYWNlTGFiZWxzIjp7InBvc3Rlcm4uZGV2L2Vudmlyb25tZW50IjoicmVmdXNlZC05Y2ZjZjAiLCJwb3N0ZXJuLmRldi9tb2R1bGUiOiJwb3N0ZXJuIn0sInZhcnMiOnsiaWQiOiJyZWZ1c2VkLTljZmNmMCIsImtleSI6InJlZnVzZWQiLCJuYW1lc3BhY2UiOiJwci1yZWZ1c2VkLTljZmNmMCJ9LCJpdGVtcyI6W3siYXBpVmVyc2lvbiI6InYxIiwia2luZCI6IlNlcnZpY2UiLCJuYW1lc3BhY2UiOiJwci1yZWZ1c2VkLTljZmNmMCIsIm5hbWUiOiJyZWZ1c2VkIiwiaGFzaCI6IjhiN2JjMjdhOWYyNjEyZjhhNjVmIiwicHJvYmxlbSI6eyJtZXNzYWdlIjoiU2VydmljZSBcInJlZnVzZWRcIiBpcyBpbnZhbGlkOiBbc3BlYy5wb3J0c1swXS5wb3J0OiBJbnZhbGlkIHZhbHVlOiA3MDAwMDogbXVzdCBiZSBiZXR3ZWVuIDEgYW5kIDY1NTM1LCBpbmNsdXNpdmUsIHNwZWMucG9ydHNbMF0udGFyZ2V0UG9ydDogSW52YWxpZCB2YWx1ZTogNzAwMDA6IG11c3QgYmUgYmV0d2VlbiAxIGFuZCA2NTUzNSwgaW5jbHVzaXZlXSIsInJlZnVzZWQiOnRydWV9fV0sInR5cGVzIjpbeyJhcGlWZXJzaW9uIjoidjEiLCJraW5kIjoiU2VydmljZSJ9XX0=
  kind: Secret
  metadata:
    annotations:
      postern.dev/format: "1"
      postern.dev/key: refused-9cfcf0
    labels:
      index.postern.dev/blueprint: e3b0c44298fc1c149afbf4c8996fb924
      index.postern.dev/live: b5bea41b6c623f7c09f1bf24dcae58eb
      index.postern.dev/repo: e3b0c44298fc1c149afbf4c8996fb924
      postern.dev/module: postern
      postern.dev/record: environment
    name: environment.refused-9cfcf0
    namespace: postern-system
  type: postern.dev/record
Secret postern-system/environment.shop-12-5aaf76:
  apiVersion: v1
  data:
    record.json: eyJibHVlcHJpbnQiOiJzaG9wIiwicmVwbyI6ImFjbWUvc2hvcCIsInByIjoxMiwibGlmZSI6ImdkbHRhNGh0Z3IiLCJwdXNoIjoxLCJjcmVhdGVkQXQiOiIyMDI2LTEyLTI5VDIwOjA4OjE0LjU3M1oiLCJwdXNoZWRBdCI6IjIwMjYtMTItMjlUMjA6MDg6MTQuNjAyWiIsImV4cGlyZXNBdCI6IjIxMjYtMTItMDVUMjA6MDg6MTRaIiwicGxhbiI6eyJuYW1lIjoicGxhbi55eDdkcHVqdnlub3JpNXIycTJwdXlqeXllMiIsImNvdW50IjoxLCJkaWdlc3QiOiJjNDk1ZGMzMzhhZGI0MjMzMzdmYzgzYzNkMDZiNmM2NTA4MWZlNzZkY2UzMDYwZThiOTM5NTQyZGY5NGI3YTc2In0sIm5hbWVzcGFjZSI6InByLXNob3AtMTItNWFhZjc2IiwibmFtZXNwYWNlTGFiZWxzIjp7InBvc3Rlcm4uZGV2L2Vudmlyb25tZW50Ijoic2hvcC0xMi01YWFmNzYiLCJwb3N0ZXJuLmRldi9tb2R1bGUiOiJwb3N0ZXJuIn0sInZhcnMiOnsiYnJhbmNoIjoiZmVhdHVyZSIsImJyYW5jaFNsdWciOiJmZWF0dXJlIiwiaWQiOiJzaG9wLTEyLTVhYWY3NiIsIm5hbWVzcGFjZSI6InByLXNob3AtMTItNWFhZjc2IiwicHIiOiIxMiIsInJlcG8iOiJhY21lL3Nob3AiLCJyZXBvTmFtZSI6InNob3AiLCJzaGEiOiIxMTExMTExYWFhYWFhYWFhYWFhYWFhYWFhYWFhYWFhYWFhYWFhYWFhIiwic2hvcnRTaGEiOiIxMTExMTExIn0sIml0ZW1zIjpbeyJhcGlWZXJzaW9uIjoidjEiLCJraW5kIjoiQ29uZmlnTWFwIiwibmFtZXNwYWNlIjoicHItc2hvcC0xMi01YWFmNzYiLCJuYW1lIjoic2V0dGluZ3MiLCJoYXNoIjoiNzBjNmFmYmNmNDZjOGU5ZjY1MDEiLCJzZWFsIjoiMDEwZmIwNzdiYWJhM2JkNzc3ZmIiLCJhcHBsaWVkQXQiOiIyMDI2LTEyLTI5VDIwOjA4OjE0LjY4OVoifV0sInR5cGVzIjpbeyJhcGlWZXJzaW9uIjoidjEiLCJraW5kIjoiQ29uZmlnTWFwIn1dfQ==
  kind: Secret
  metadata:
    annotations:
      postern.dev/format: "1"
      postern.dev/key: shop-12-5aaf76
    labels:
      index.postern.dev/blueprint: 8d9001d32c6a703d95921a77115050f3
      index.postern.dev/live: b5bea41b6c623f7c09f1bf24dcae58eb
      index.postern.dev/repo: d21b2cdf12b74c750c6af6b2419e1ea0
      postern.dev/module: postern
      postern.dev/record: environment
    name: environment.shop-12-5aaf76
    namespace: postern-system
  type: postern.dev/record
Secret postern-system/lock.hash.1f6c44595d937af4b137ef4881fb0fa5:
  apiVersion: v1
  data:
    record.json: eyJob2xkZXIiOiI0U09EQUpWNkdDREkySUxOQkRFNk8yUjdLRiIsInVudGlsIjoiMjAyNi0xMi0yOVQyMDowOToyMC45MTU0NzgzMzVaIn0=
  kind: Secret
  metadata:
    annotations:
      postern.dev/format: "1"
      postern.dev/key: wish:hub:acme/shop#12
    labels:
      postern.dev/module: postern
      postern.dev/record: lock
    name: lock.hash.1f6c44595d937af4b137ef4881fb0fa5
    namespace: postern-system
  type: postern.dev/record
Secret postern-system/manifest.fxx6pliz5yvecfule3zg4maubt.0:
  apiVersion: v1
  data:
    chunk.gz: H4sIAAAAAAAA/0yMMa6DMBBE7zI1H/Rb6pwh/QRWaBW8trwrlARx9wjcpJyneW8Hi96lumbDCHkxlVX6Kadh+0eHp9qMETcGH3RBhyTBmUGMO2iWg6HZ/Jwle0i1fpZtcLVllbiqpWpifePoYEzyQxrwwumizf+rsqhHE7zIdLZdP+dlZV0Ex/ENAAD//0jfnFy4AAAA
  immutable: true
  kind: Secret
  metadata:
    annotations:
      postern.dev/format: "1"
      postern.dev/key: :primary
    labels:
      postern.dev/chunk: manifest
      postern.dev/module: postern
    name: manifest.fxx6pliz5yvecfule3zg4maubt.0
    namespace: postern-system
  type: postern.dev/chunk
Secret postern-system/manifest.qv7iwcbbg6q753agaulx6yfhaq.0:
  apiVersion: v1
  data:
    chunk.gz: H4sIAAAAAAAA/0yPv07DMBjE3+VmJwixIG+ILiwIgdQFMbjOtZjEf+TPLkVV3h05jaqO5/P9vrszTHJbZnExQDfBU2FoUvrxUXoX7473UBhdGKDxXKVE/06JNVtuuHfBlZZV8CxmMMVAnxGMJzSa3Bmh9DwZnyb2NnrMCpJo279DjjVB49ZWS1qavR7drBgopKlmM92iF5yNqd17bcFkLAcoHC+rBPrzWmiZIvabfqkZE8PT28v24eP6VP4WUtz90BYonLqx7pgDC6VLmcJ8ZFfDGOJv6PaO0yDQJVfOrUhzh4tWkBKzOXC1v+b5PwAA///zTfqQbgEAAA==
  immutable: true
  kind: Secret
  metadata:
    annotations:
      postern.dev/format: "1"
      postern.dev/key: :CustomResourceDefinition/databases.example.com
    labels:
      postern.dev/chunk: manifest
      postern.dev/module: postern
    name: manifest.qv7iwcbbg6q753agaulx6yfhaq.0
    namespace: postern-system
  type: postern.dev/chunk
Secret postern-system/plan.dg733pz6hcmmulrdpg23gpvxsh.0:
  apiVersion: v1
  data:
    chunk.gz: H4sIAAAAAAAA/7SQzWrDMBCE32XOTusEGid6ht4KvRQf1vKKiFo/SLKgGL17UVxISgLppTexq5n5dha4OU3aMsQCS4ajJ8kQ8GETWM2Rx81RKqlaNJf9Kw08xSrxLiYO9mnk/Mw26+CsYZsgcKO+/mrcOE/nmHWI0iBTOFvq8Z76k78u42uWu6ylgU5sIsTHAvL6nUPUzkIgb6uZtjXkjUPWkh+6rftf8SeKJwgchm6Qu46Oarff7tSB9i8KpS8NDFmtOKY/IxhONFKiWsH0H/3e3PCwwuhZrhDh5476gujatm1LX0pfvgMAAP//KaG+QEACAAA=
  immutable: true
  kind: Secret
  metadata:
    annotations:
      postern.dev/format: "1"
      postern.dev/key: refused-9cfcf0
    labels:
      postern.dev/chunk: plan
      postern.dev/module: postern
    name: plan.dg733pz6hcmmulrdpg23gpvxsh.0
    namespace: postern-system
  type: postern.dev/chunk
Secret postern-system/plan.n63ygmp7zbanudhaigkkova6td.0:
  apiVersion: v1
  data:
    chunk.gz: H4sIAAAAAAAA/7xX3Y7iOBN9l7oONIS/JHefZm5G+va3pblpcVGxK8GLY1u2A8228kD7HPtiK4cAYaAZGO32HYnjOueUq46LN9C1l0IRZG+gsCJnkBFkYOygQqEGs/loEccQnRb/jzlJF7432nmyashp80RqI6xWFSkPGZxv7X9XaV7LFmD/EpoINmjbeIJfbF3TrnvXp3CNn1shZJDEo3gxS9pnbf3z2csmgtrKgLTS7huaQ2NpI2g7pFesjKQh01XYUNoW7w1EhWUAjkfVyIUVt0JLHLIX+FQ7r6vfyenaMvpMhVDCC62eOHrM0ZE7ixqBsaJCu4NlBMJT5SB7eQM04itZJ7SCDDbjIF6okJFnYpb89/SHRcjAUimctzuIgGkjAkFva2qiGwAH5r/V2uOdOIfji2CFbgUZpOMJxkjT6bTgbIEMiznBTdiHdBl0bqstPwGO+SxNqcgZG1Ga8jwf0+I24CetClH+hOZOTEfeC1W6E+ZswkeTcTpFms9TWkwpKfASs3fYT338z1053AmvLScbwBURd88e2Xp/mEc6RUw5TyfzdJbiZMqSWZJcyTka4855kJF617bqfUy2lEMEWHiykL1Ml0cCiwVNGTKOE85m81FS0PRKPhT5rbZrocrhOnFDoc/YfFGlJeceotLBjyaMinjC5qMZi4kWCU9TaJZNBBUqUZDzobVULeUj5V+Rx9C5oevlv252F/1zQ3VwGUOsdSy0fE+Du9aFoGnu666PkXNqz+/o8Vao8nPH57gtA63kblBoO/Ar4QaenId3BB7EMF1Vwp+ZfmmJQstCBqu//5JSB8gr3f8hOenZx62c/Ih9fAj/k//cVaFO/NmqrlDKK6puu1BfECqlPYYL9EIVJ0OKu0Eb8ZCPp45oE/13udjbzp2JIEnMaxt+V+jZ6jQxoTFdsKaJwFNlJPp2vLh+ouffHwCYVh6FCprD4HCYTPp1s6U8G59cM8Rpls0Vy7jXmz+k4h7Jsq0l7fXfO8wtm2bZG9u6eXP/nD08w3Wl+IuC7GUZRjptuiM7K3pBr55UeHTXEvwe7DcZ7/JznUsvKaXVtTkvhUNCw/KlkRhZW5T90G04pk3A+/lwEsHXN3tV+5x3hFopjq2oamlqQ+p/v375Onk+vvK7NpLO/yAWGv11sK5zsoo8uYGx5MhuaFCrtdJbNSgEyXC/tSNrIBJW+WHqcV7bttTb5WX4gIeM7cVd1765ejkeM9A2RL8OjqZymNHPT/oHy+XdAnnQ629YoxOqlOTbqAfuvfv5qOasu/b7B8c/DZd2LtGWtHefE8Bb97/sFLUQqiRrrGibH+eLPJnM+YLFxWI2S2hWzGMcTXPMp3HCx9A0y+afAAAA///RcGiUew4AAA==
  immutable: true
  kind: Secret
  metadata:
    annotations:
      postern.dev/format: "1"
      postern.dev/key: main-560722
    labels:
      postern.dev/chunk: plan
      postern.dev/module: postern
    name: plan.n63ygmp7zbanudhaigkkova6td.0
    namespace: postern-system
  type: postern.dev/chunk
Secret postern-system/plan.yx7dpujvynori5r2q2puyjyye2.0:
  apiVersion: v1
  data:
    chunk.gz: H4sIAAAAAAAA/7RSwW7qMBD8lzmbB0GP8J6vvba9IPVScViSDbEary3biSqh/HtlSFUqaOmle5zM7M5MfIDrU2eEoQ8Qshw9VQwNH2axdX5WLGcromZdQn18v6cddzFLvIuJg/ypeZizDCY4sSwJGhfqc6p1dd8dz5xAjAoDhePKXSCpWmg0TKkPDDVBm67ff4JNfe3OrRQ+QKNYQiGwd9CgyvI80ybokSxPi6EQW8r809CtOQpcSJtzVU5nEtsI/XwAefPEIRon0BgKKLwYyUnunDRm/0D+ByFk8sgpGdlHKLQUc2nrRVVSs6uav2X1j/835WpRYNyOCpbENBzTVy5qSpT7T/ya/58Tzr6veLOc6J3c/cZLuAz3fR3juB3fAgAA//+cEnjzyQIAAA==
  immutable: true
  kind: Secret
  metadata:
    annotations:
      postern.dev/format: "1"
      postern.dev/key: shop-12-5aaf76
    labels:
      postern.dev/chunk: plan
      postern.dev/module: postern
    name: plan.yx7dpujvynori5r2q2puyjyye2.0
    namespace: postern-system
  type: postern.dev/chunk
Secret postern-system/registry:
  apiVersion: v1
  data:
    user: dGVzdA==
  kind: Secret
  metadata:
    labels:
      postern.dev/module: postern
    name: registry
    namespace: postern-system
  type: Opaque
Secret postern-system/stack.hash.04f8ce210d9969fd2280491b648c2302:
  apiVersion: v1
  data:
    record.json: eyJuYW1lIjoiQ3VzdG9tUmVzb3VyY2VEZWZpbml0aW9uL2RhdGFiYXNlcy5leGFtcGxlLmNvbSIsIm9iamVjdCI6eyJhcGlWZXJzaW9uIjoiYXBpZXh0ZW5zaW9ucy5rOHMuaW8vdjEiLCJraW5kIjoiQ3VzdG9tUmVzb3VyY2VEZWZpbml0aW9uIiwibmFtZSI6ImRhdGFiYXNlcy5leGFtcGxlLmNvbSJ9LCJkZWZpbmVzIjp7Imdyb3VwIjoiZXhhbXBsZS5jb20iLCJ2ZXJzaW9uIjoidjEiLCJraW5kIjoiRGF0YWJhc2UifSwibWFuaWZlc3QiOnsibmFtZSI6Im1hbmlmZXN0LnF2N2l3Y2JiZzZxNzUzYWdhdWx4NnlmaGFxIiwiY291bnQiOjEsImRpZ2VzdCI6IjhhM2NlMGQxZTk0YjRkNjdlNmM5OTllMDZjYzZiYmY1NjkzYzAzNjI3ZmNjYTM4NmNiZjk4MTFmMmMzN2FjMTIifSwiaGFzaCI6IjU3ZDFmMDA3MDVhYWNhYmUxM2RiIiwic2VhbCI6IjM3OTQ3YWE0YTg5NjE0YzYyNDY4IiwiYXBwbGllZEF0IjoiMjAyNi0xMi0yOVQyMDowODoxNS4yMDA2Njg4ODhaIn0=
  kind: Secret
  metadata:
    annotations:
      postern.dev/format: "1"
      postern.dev/key: :CustomResourceDefinition/databases.example.com
    labels:
      postern.dev/module: postern
      postern.dev/record: stack
    name: stack.hash.04f8ce210d9969fd2280491b648c2302
    namespace: postern-system
  type: postern.dev/record
Secret postern-system/stack.hash.afef4738e2bff5a8be38d1dcfa8ded2b:
  apiVersion: v1
  data:
    record.json: eyJuYW1lIjoicHJpbWFyeSIsIm9iamVjdCI6eyJhcGlWZXJzaW9uIjoiZXhhbXBsZS5jb20vdjEiLCJraW5kIjoiRGF0YWJhc2UiLCJuYW1lc3BhY2UiOiJwb3N0ZXJuLXJlZ2lzdHJ5IiwibmFtZSI6InByaW1hcnkifSwiZmluZ2VycHJpbnQiOiJhNjdiODM2ZDdjMmY3NTU4ZTVmNjJhMDRiYWI0MjhkMSIsImFmdGVyIjpbIkN1c3RvbVJlc291cmNlRGVmaW5pdGlvbi9kYXRhYmFzZXMuZXhhbXBsZS5jb20iXSwibWFuaWZlc3QiOnsibmFtZSI6Im1hbmlmZXN0LmZ4eDZwbGl6NXl2ZWNmdWxlM3pnNG1hdWJ0IiwiY291bnQiOjEsImRpZ2VzdCI6IjZiNDhjYjJiZDE5NGJmNGUwM2VmMjAzNzVlYmFhYmJjNTE3MjhjMjUzZTBkNmRjZWFkNzc2NmM0YWEwZjBmZTIifSwiaGFzaCI6IjYwYWU2MjA3OGNjODVjOWU4YTgxIiwic2VhbCI6IjFjNGE3YTdkYzQ3ODFiN2M1Y2I4IiwiYXBwbGllZEF0IjoiMjAyNi0xMi0yOVQyMDowODoxNS42NzMyMTIyODZaIn0=
  kind: Secret
  metadata:
    annotations:
      postern.dev/format: "1"
      postern.dev/key: :primary
    labels:
      postern.dev/module: postern
      postern.dev/record: stack
    name: stack.hash.afef4738e2bff5a8be38d1dcfa8ded2b
    namespace: postern-system
  type: postern.dev/record
Secret postern-system/sweep.hash.1f8a68b9593078f19b1f27bca6a03357:
  apiVersion: v1
  data:
    record.json: IjIwMjYtMTItMjlUMjA6MDg6MTMuOTc4NzUxMzk2WiI=
  kind: Secret
  metadata:
    annotations:
      postern.dev/format: "1"
      postern.dev/key: hub:acme/shop
    labels:
      postern.dev/module: postern
      postern.dev/record: sweep
    name: sweep.hash.1f8a68b9593078f19b1f27bca6a03357
    namespace: postern-system
  type: postern.dev/record
Secret postern-system/wish.hash.46a8d97225dbe7571755f8bd14c9d345:
  apiVersion: v1
  data:
    record.json: eyJyZXBvIjp7ImZvcmdlIjoiaHViIiwibmFtZSI6ImFjbWUvc2hvcCJ9LCJudW1iZXIiOjEyLCJoaW50cyI6MiwiaGVlZGVkIjoxLCJwdWxsIjp7InJlcG8iOiJhY21lL3Nob3AiLCJudW1iZXIiOjEyLCJjb21taXQiOiIxMTExMTExYWFhYWFhYWFhYWFhYWFhYWFhYWFhYWFhYWFhYWFhYWFhIiwiYnJhbmNoIjoiZmVhdHVyZSIsImJhc2VCcmFuY2giOiJtYWluIiwibGFiZWxzIjpbInByZXZpZXciXSwidXBkYXRlZEF0IjoiMjAyNi0xMi0yOVQyMDowODoxM1oiLCJoZWFkUmVwb0lEIjoxMDAxfSwicnVsZXMiOiI5NDE1ZWIyZWVjNjM4MWMwYmY0YjlkNjRiODcwYTU5NSIsInByZXZpZXdzIjp7InNob3AiOnsiY29tbWl0IjoiMTExMTExMWFhYWFhYWFhYWFhYWFhYWFhYWFhYWFhYWFhYWFhYWFhYSIsInN0YXRlIjoicmVhZHkiLCJvd25lZCI6dHJ1ZSwibGl2ZSI6eyJpZCI6InNob3AtMTItNWFhZjc2IiwiY29tbWl0IjoiMTExMTExMWFhYWFhYWFhYWFhYWFhYWFhYWFhYWFhYWFhYWFhYWFhYSIsImV4cGlyZXNBdCI6IjIxMjYtMTItMDVUMjA6MDg6MTRaIn19fSwicG9zdGVkIjp7InN0YXR1c2VzIjp7InNob3AiOnsiY29tbWl0IjoiMTExMTExMWFhYWFhYWFhYWFhYWFhYWFhYWFhYWFhYWFhYWFhYWFhYSIsIm5hbWUiOiJwb3N0ZXJuL3Nob3AiLCJzdGF0ZSI6InBhc3NlZCIsImRlc2NyaXB0aW9uIjoiVGhlIHByZXZpZXcgaXMgcmVhZHkifX0sImNvbW1lbnQiOnsiaWQiOjEwMDIsInRleHQiOiIxZGI3MGNkYWU3MWM5NGQzODIyZThiMGEyODY3MWQxNiIsIm91dGxpbmUiOiI3YmU1NDliOWU4NjgzODg1Y2ZhZTk5NjQwN2YyMDg3YSIsImF0IjoiMjAyNi0xMi0yOVQyMDowODoxNC43MDgzNzc0OTRaIiwib3V0bGluZWRBdCI6IjIwMjYtMTItMjlUMjA6MDg6MTQuNzA4Mzc3NDk0WiJ9fX0=
  kind: Secret
  metadata:
    annotations:
      postern.dev/format: "1"
      postern.dev/key: hub:acme/shop#12
    labels:
      index.postern.dev/repo: 1f8a68b9593078f19b1f27bca6a03357
      postern.dev/module: postern
      postern.dev/record: wish
    name: wish.hash.46a8d97225dbe7571755f8bd14c9d345
    namespace: postern-system
  type: postern.dev/record
Secret pr-main-560722/password:
  apiVersion: v1
  data:
    password: b25seS1mb3ItdGhpcy10ZXN0
  kind: Secret
  metadata:
    annotations:
      postern.dev/hash: 1d599efbcc0e99dbb1e7
    labels:
      postern.dev/environment: main-560722
      postern.dev/module: postern
    managedFields:
    - apiVersion: v1
      fieldsType: FieldsV1
      fieldsV1:
        f:data:
          f:password: {}
        f:metadata:
          f:annotations:
            f:postern.dev/hash: {}
          f:labels:
            f:postern.dev/environment: {}
            f:postern.dev/module: {}
      manager: postern/main-560722
      operation: Apply
      time: "2026-12-29T20:08:15Z"
    name: password
    namespace: pr-main-560722
  type: Opaque
Secret pr-main-560722/registry:
  apiVersion: v1
  data:
    user: dGVzdA==
  kind: Secret
  metadata:
    annotations:
      postern.dev/hash: a98c31b9988245608082
    labels:
      postern.dev/environment: main-560722
      postern.dev/module: postern
    managedFields:
    - apiVersion: v1
      fieldsType: FieldsV1
      fieldsV1:
        f:data:
          f:user: {}
        f:metadata:
          f:annotations:
            f:postern.dev/hash: {}
          f:labels:
            f:postern.dev/environment: {}
            f:postern.dev/module: {}
        f:type: {}
      manager: postern/main-560722
      operation: Apply
      time: "2026-12-29T20:08:15Z"
    name: registry
    namespace: pr-main-560722
  type: Opaque
