# Pods that ask for a GPU tolerate the taint of GPU nodes.
apiVersion: tollgate.dev/v1
kind: Policy
metadata: {name: gpu-toleration}
spec:
  module: std:cel
  phase: mutate
  rules:
    - {apiGroups: [""], resources: [pods], operations: [CREATE]}
  settings:
    matchConditions:
      - name: wants-a-gpu
        expression: object.spec.containers.exists(c, c.?resources.limits[?'nvidia.com/gpu'].hasValue())
      - name: lacks-the-toleration
        expression: "!object.spec.?tolerations.orValue([]).exists(t, t.?key == optional.of('nvidia.com/gpu'))"
    mutations:
      # Tolerations are an atomic list, which an apply configuration cannot add to.
      - jsonPatch:
          expression: >-
            [JSONPatch{op: 'add', path: '/spec/tolerations', value:
              object.spec.?tolerations.orValue([]) + [{'key': 'nvidia.com/gpu', 'operator': 'Exists'}]}]
---
apiVersion: tollgate.dev/v1
kind: PolicyTest
metadata: {name: gpu-toleration}
spec:
  policies: [gpu-toleration]
  cases:
    - name: keeps the others
      object:
        apiVersion: v1
        kind: Pod
        metadata: {name: web}
        spec:
          containers: [{name: app, resources: {limits: {nvidia.com/gpu: 1}}}]
          tolerations: [{key: spot}]
      expect:
        object:
          apiVersion: v1
          kind: Pod
          metadata: {name: web}
          spec:
            containers: [{name: app, resources: {limits: {nvidia.com/gpu: 1}}}]
            tolerations: [{key: spot}, {key: nvidia.com/gpu, operator: Exists}]
    - name: leaves other pods alone
      object:
        apiVersion: v1
        kind: Pod
        metadata: {name: web}
        spec:
          containers: [{name: app, image: "app:1"}]
      expect:
        object:
          apiVersion: v1
          kind: Pod
          metadata: {name: web}
          spec:
            containers: [{name: app, image: "app:1"}]
