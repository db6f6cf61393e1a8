# One chain: the three share a path, and each sees the output of the one before.
apiVersion: tollgate.dev/v1
kind: Policy
metadata: {name: cloud-credentials}
spec:
  module: std:inject
  phase: mutate
  path: /cloud-controller
  order: 1
  rules:
    - {apiGroups: [apps], apiVersions: [v1], resources: [deployments], operations: [CREATE, UPDATE]}
  objectSelector:
    matchLabels: {app: cloud-controller-manager}
  settings:
    initContainers:
      - name: decode-service-account
        image: busybox:1.37
        command: [sh, -c, 'printf %s "$SERVICE_ACCOUNT" | base64 -d > /scratch/service-account.json']
        env:
          - name: SERVICE_ACCOUNT
            valueFrom:
              secretKeyRef: {name: cloud-credentials, key: serviceAccount}
        volumeMounts: [{name: scratch, mountPath: /scratch}]
    volumes: [{name: scratch, emptyDir: {medium: Memory}}]
    volumeMounts: [{name: scratch, mountPath: /scratch, readOnly: true}]
    env:
      - {name: GOOGLE_APPLICATION_CREDENTIALS, value: /scratch/service-account.json}
      - {name: CLUSTER_NAME, value: demo}
      - {name: POD_CIDR, value: 172.25.0.0/16}
---
apiVersion: tollgate.dev/v1
kind: Policy
metadata: {name: cloud-defaults}
spec:
  module: std:workload-defaults
  phase: mutate
  path: /cloud-controller
  order: 2
  rules:
    - {apiGroups: [apps], apiVersions: [v1], resources: [deployments], operations: [CREATE, UPDATE]}
  objectSelector:
    matchLabels: {app: cloud-controller-manager}
  settings:
    seccompProfile: RuntimeDefault
    automountServiceAccountToken: false
    safeToEvictScratch: true
    # The node's resolver: cluster DNS may not run until this controller has set the nodes up.
    dnsPolicy: Default
    resources:
      requests: {cpu: 50m, memory: 256Mi}
      limits: {cpu: 1, memory: 512Mi}
---
apiVersion: tollgate.dev/v1
kind: Policy
metadata: {name: cloud-images}
spec:
  module: std:image-rewrite
  phase: mutate
  path: /cloud-controller
  order: 3
  rules:
    - {apiGroups: [apps], apiVersions: [v1], resources: [deployments], operations: [CREATE, UPDATE]}
  objectSelector:
    matchLabels: {app: cloud-controller-manager}
  settings:
    rules:
      - {from: registry.k8s.io, to: mirror.example.com/k8s}
      - {from: docker.io, to: mirror.example.com/hub}
    tags:
      kubernetesVersion: "1.27"
      images:
        registry.k8s.io/cloud-provider-gcp/cloud-controller-manager:
          "1.26": v26.2.4
          "1.27": v27.1.6
          default: v28.2.1
