apiVersion: tollgate.dev/v1
kind: PolicyTest
metadata: {name: required-metadata}
spec:
  policies: [required-metadata]
  cases:
    - name: allows an object that has everything
      object: &complete
        apiVersion: v1
        kind: Namespace
        metadata: {name: shop, labels: {team: shop}, annotations: {example.com/owner: anyone}}
      expect: {allowed: true}
    - name: names everything that is missing
      object: &bare {apiVersion: v1, kind: Namespace, metadata: {name: shop}}
      expect:
        allowed: false
        message: >-
          metadata.labels["team"] is required and must match `shop|search`;
          metadata.annotations["example.com/owner"] is required
    - name: matches the whole value
      object:
        apiVersion: v1
        kind: Namespace
        metadata: {name: shop, labels: {team: shopping}, annotations: {example.com/owner: anyone}}
      expect: {allowed: false, message: must match `shop|search`}
    - name: denies removing a label
      oldObject: *complete
      object: *bare
      expect: {allowed: false, message: team}
    - name: lets an old object shed a finalizer
      oldObject:
        apiVersion: v1
        kind: Namespace
        metadata: {name: shop, labels: {other: label}, finalizers: [example.com/cleanup]}
      object: *bare
      expect: {allowed: true}
    - name: lets an old workload be scaled
      oldObject: &deployment
        apiVersion: apps/v1
        kind: Deployment
        metadata: {name: web}
        spec:
          template: &template {spec: {containers: [{name: app, image: app:1}]}}
      object:
        apiVersion: apps/v1
        kind: Deployment
        metadata: {name: web}
        spec: {replicas: 0, template: *template}
      expect: {allowed: true}
    - name: denies an old workload a new image
      oldObject: *deployment
      object:
        apiVersion: apps/v1
        kind: Deployment
        metadata: {name: web}
        spec:
          template: {spec: {containers: [{name: app, image: app:2}]}}
      expect: {allowed: false, message: team}
---
apiVersion: tollgate.dev/v1
kind: Policy
metadata: {name: team-everywhere}
spec:
  module: std:required-metadata
  rules: [{apiGroups: ["*"], resources: ["*/*"], operations: ["*"]}]
  settings: {labels: {team: ""}}
---
apiVersion: tollgate.dev/v1
kind: PolicyTest
metadata: {name: team-everywhere}
spec:
  policies: [team-everywhere]
  cases:
    - name: judges a custom resource
      object: &widget {apiVersion: example.com/v1, kind: Widget, metadata: {name: w}}
      expect: {allowed: false, message: team}
    - name: allows a DELETE
      oldObject: *widget
      expect: {allowed: true}
    - name: allows an exec, whose object has no metadata
      operation: CONNECT
      subResource: exec
      object: {apiVersion: v1, kind: PodExecOptions, command: [sh]}
      expect: {allowed: true}
