apiVersion: tollgate.dev/v1
kind: PolicyTest
metadata: {name: inject}
spec:
  policies: [inject]
  cases:
    - name: adds everything, and keeps what it does not know
      object:
        apiVersion: v1
        kind: Pod
        metadata: {name: web}
        spec:
          activeDeadlineSeconds: 9007199254740993
          containers: [{name: app, image: app:1, futureField: kept}]
      expect:
        object:
          apiVersion: v1
          kind: Pod
          metadata: {name: web, labels: {example.com/logs: shipped}}
          spec:
            activeDeadlineSeconds: 9007199254740993
            containers:
              - name: app
                image: app:1
                futureField: kept
                env: [{name: LOG_DIR, value: /var/log/app}]
                volumeMounts: [{name: logs, mountPath: /var/log/app}]
              - name: log-shipper
                image: registry.example.com/log-shipper:1.4
                volumeMounts: [{name: logs, mountPath: /logs, readOnly: true}]
            volumes: [{name: logs, emptyDir: {}}]
    - name: overwrites nothing that the pod has
      object: &own
        apiVersion: v1
        kind: Pod
        metadata: {name: web, labels: {example.com/logs: local}}
        spec:
          initContainers: [{name: log-shipper, image: own:1, restartPolicy: Always}]
          containers:
            - name: app
              image: app:1
              env: [{name: LOG_DIR, value: /own}]
              volumeMounts: [{name: own, mountPath: /var/log/app}]
          volumes: [{name: logs, emptyDir: {medium: Memory}}, {name: own, emptyDir: {}}]
      expect: {object: *own}
---
apiVersion: tollgate.dev/v1
kind: Policy
metadata: {name: inject-everywhere}
spec:
  module: std:inject
  phase: mutate
  rules: [{apiGroups: ["", apps], apiVersions: [v1], resources: ["*"], operations: ["*"]}]
  settings:
    initContainers: [{name: first, image: first:1}]
    initContainersFirst: true
    annotations: {example.com/owner: shop, a~b: literal}
---
apiVersion: tollgate.dev/v1
kind: PolicyTest
metadata: {name: inject-everywhere}
spec:
  policies: [inject-everywhere]
  cases:
    - name: edits the template of a Deployment
      object: &deployment
        apiVersion: apps/v1
        kind: Deployment
        metadata: {name: web}
        spec:
          template: &template
            metadata: {annotations: {old: kept}}
            spec:
              initContainers: [{name: setup, image: setup:1}]
              containers: [{name: app, image: app:1}]
      expect:
        object:
          apiVersion: apps/v1
          kind: Deployment
          metadata: {name: web}
          spec:
            template:
              metadata: {annotations: {old: kept, example.com/owner: shop, a~b: literal}}
              spec:
                initContainers: [{name: first, image: first:1}, {name: setup, image: setup:1}]
                containers: [{name: app, image: app:1}]
    - name: starts no rollout when a Deployment is scaled
      oldObject: *deployment
      object: &scaled
        apiVersion: apps/v1
        kind: Deployment
        metadata: {name: web}
        spec: {replicas: 3, template: *template}
      expect: {object: *scaled}
    - name: skips the ReplicaSet of a Deployment
      object: &owned
        apiVersion: apps/v1
        kind: ReplicaSet
        metadata:
          name: web-1
          ownerReferences: [{apiVersion: apps/v1, kind: Deployment, name: web, uid: "1", controller: true}]
        spec: {template: *template}
      expect: {object: *owned}
    - name: does not patch an old pod that sheds a finalizer
      oldObject:
        apiVersion: v1
        kind: Pod
        metadata: {name: web, finalizers: [example.com/cleanup]}
        spec: &spec {containers: [{name: app, image: app:1}]}
      object: &pod {apiVersion: v1, kind: Pod, metadata: {name: web}, spec: *spec}
      expect: {object: *pod}
    - name: allows a DELETE
      oldObject: *pod
      expect: {allowed: true}
