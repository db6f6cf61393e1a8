# Every container has a memory limit of at most 4 GiB.
apiVersion: tollgate.dev/v1
kind: Policy
metadata: {name: memory-limits}
spec:
  module: std:cel
  settings:
    validations:
      - expression: >-
          (pod.spec.containers + pod.spec.?initContainers.orValue([])).all(c,
            c.?resources.limits.memory.optMap(limit,
              quantity(string(limit)).compareTo(quantity('4Gi')) <= 0).orValue(false))
        message: give each container a memory limit of at most 4Gi
---
apiVersion: tollgate.dev/v1
kind: PolicyTest
metadata: {name: memory-limits}
spec:
  policies: [memory-limits]
  cases:
    - name: refuses none
      object:
        apiVersion: v1
        kind: Pod
        metadata: {name: web}
        spec:
          containers: [{name: app, image: "app:1"}]
      expect: {allowed: false, message: "memory limit"}
    - name: refuses too much
      object:
        apiVersion: v1
        kind: Pod
        metadata: {name: web}
        spec:
          containers: [{name: app, resources: {limits: {memory: 5G}}}]
      expect: {allowed: false, message: "memory limit"}
    - name: allows the most
      object:
        apiVersion: v1
        kind: Pod
        metadata: {name: web}
        spec:
          containers: [{name: app, resources: {limits: {memory: 4096Mi}}}]
      expect: {allowed: true}
