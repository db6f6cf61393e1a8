apiVersion: tollgate.dev/v1
kind: PolicyTest
metadata: {name: workload-defaults}
spec:
  policies: [workload-defaults]
  cases:
    - name: fills a bare pod
      object:
        apiVersion: v1
        kind: Pod
        metadata: {name: web}
        spec:
          initContainers: [{name: setup, image: setup:1}]
          containers: [{name: app, image: app:1}]
      expect:
        object:
          apiVersion: v1
          kind: Pod
          metadata: {name: web}
          spec:
            securityContext: &seccomp {seccompProfile: {type: RuntimeDefault}}
            initContainers:
              - name: setup
                image: setup:1
                resources: &defaults {requests: {cpu: 50m, memory: 256Mi}, limits: {memory: 512Mi}}
            containers: [{name: app, image: app:1, resources: *defaults}]
    - name: keeps what is set, and puts no request above its limit
      object:
        apiVersion: v1
        kind: Pod
        metadata: {name: web}
        spec:
          securityContext: &own {seccompProfile: {type: Unconfined}}
          containers:
            - {name: small, image: app:1, resources: {limits: {cpu: 0.01, memory: 64Mi}}}
            - {name: large, image: app:1, resources: {requests: {memory: 1Gi}}}
      expect:
        object:
          apiVersion: v1
          kind: Pod
          metadata: {name: web}
          spec:
            securityContext: *own
            containers:
              - name: small
                image: app:1
                resources: {limits: {cpu: 0.01, memory: 64Mi}}
              - name: large
                image: app:1
                resources: {requests: {cpu: 50m, memory: 1Gi}, limits: {memory: 1Gi}}
    - name: adds nothing that the API server would refuse
      object:
        apiVersion: v1
        kind: Pod
        metadata: {name: web}
        spec:
          os: {name: windows}
          resources: {limits: {memory: 128Mi}}
          containers: [{name: app, image: app:1}]
      expect:
        object:
          apiVersion: v1
          kind: Pod
          metadata: {name: web}
          spec:
            os: {name: windows}
            resources: {limits: {memory: 128Mi}}
            containers: [{name: app, image: app:1, resources: {requests: {cpu: 50m}}}]
    - name: takes overrides by container name
      object:
        apiVersion: v1
        kind: Pod
        metadata: &overridden
          name: web
          annotations:
            tollgate.dev/resources: '{"app": {"requests": {"memory": "1Gi"}}, "gone": {}}'
        spec:
          containers: [{name: app, image: app:1}, {name: proxy, image: proxy:1}]
      expect:
        warnings: ['names "gone"']
        object:
          apiVersion: v1
          kind: Pod
          metadata: *overridden
          spec:
            securityContext: *seccomp
            containers:
              - name: app
                image: app:1
                resources: {requests: {cpu: 50m, memory: 1Gi}, limits: {memory: 1Gi}}
              - {name: proxy, image: proxy:1, resources: *defaults}
    - name: denies overrides that it cannot read
      object:
        apiVersion: v1
        kind: Pod
        metadata:
          name: web
          annotations: {tollgate.dev/resources: '{"app": {"request": {}}}'}
        spec:
          containers: [{name: app, image: app:1}]
      expect: {allowed: false, message: unknown field `request`}
---
apiVersion: tollgate.dev/v1
kind: Policy
metadata: {name: other-defaults}
spec:
  module: std:workload-defaults
  phase: mutate
  settings:
    automountServiceAccountToken: false
    dnsPolicy: None
    dnsConfig: {nameservers: [192.0.2.53]}
    safeToEvictScratch: true
    probeDefaults: true
---
apiVersion: tollgate.dev/v1
kind: PolicyTest
metadata: {name: other-defaults}
spec:
  policies: [other-defaults]
  cases:
    - name: removes the token that the API server mounted, and fills the rest
      # A review, since a manifest would be sent with its probe's defaults already.
      review:
        apiVersion: admission.k8s.io/v1
        kind: AdmissionReview
        request:
          uid: "1"
          operation: CREATE
          kind: {group: "", version: v1, kind: Pod}
          resource: {group: "", version: v1, resource: pods}
          namespace: default
          object:
            apiVersion: v1
            kind: Pod
            metadata: {name: web}
            spec:
              dnsPolicy: ClusterFirst
              containers:
                - name: app
                  image: app:1
                  livenessProbe: {httpGet: {port: 80}, periodSeconds: 5}
                  volumeMounts: &token-mount
                    - name: kube-api-access-5lnhf
                      mountPath: /var/run/secrets/kubernetes.io/serviceaccount
              volumes:
                - {name: tmp, emptyDir: {}}
                - &token
                  name: kube-api-access-5lnhf
                  projected: {sources: [{serviceAccountToken: {path: token}}]}
                - {name: cache, emptyDir: {}}
      expect:
        object:
          apiVersion: v1
          kind: Pod
          metadata:
            name: web
            annotations:
              cluster-autoscaler.kubernetes.io/safe-to-evict-local-volumes: tmp,cache
          spec:
            automountServiceAccountToken: false
            dnsPolicy: None
            dnsConfig: {nameservers: [192.0.2.53]}
            containers:
              - name: app
                image: app:1
                livenessProbe:
                  httpGet: {port: 80, path: /, scheme: HTTP}
                  periodSeconds: 5
                  timeoutSeconds: 1
                  successThreshold: 1
                  failureThreshold: 3
            volumes: [{name: tmp, emptyDir: {}}, {name: cache, emptyDir: {}}]
    - name: leaves a pod that has chosen for itself
      object: &chosen
        apiVersion: v1
        kind: Pod
        metadata:
          name: web
          annotations:
            cluster-autoscaler.kubernetes.io/safe-to-evict-local-volumes: ""
        spec:
          automountServiceAccountToken: true
          dnsConfig: {searches: [example.com]}
          containers: [{name: app, image: app:1, volumeMounts: *token-mount}]
          volumes: [*token, {name: data, emptyDir: {}}]
      expect: {object: *chosen}
