# Containers with no CPU request get a small one.
apiVersion: tollgate.dev/v1
kind: Policy
metadata: {name: default-requests}
spec:
  module: std:cel
  phase: mutate
  rules:
    - {apiGroups: [""], resources: [pods], operations: [CREATE]}
  settings:
    mutations:
      - applyConfiguration:
          expression: >-
            Object{spec: Object.spec{containers:
              object.spec.containers.filter(c, !c.?resources.requests.cpu.hasValue()).map(c,
                Object.spec.containers{name: c.name,
                  resources: Object.spec.containers.resources{requests: {'cpu': '50m'}}})}}
---
apiVersion: tollgate.dev/v1
kind: PolicyTest
metadata: {name: default-requests}
spec:
  policies: [default-requests]
  cases:
    - name: fills in only what is missing
      object:
        apiVersion: v1
        kind: Pod
        metadata: {name: web}
        spec:
          containers: [{name: a}, {name: b, resources: {requests: {cpu: "1"}}}]
      expect:
        object:
          apiVersion: v1
          kind: Pod
          metadata: {name: web}
          spec:
            containers:
              - {name: a, resources: {requests: {cpu: 50m}}}
              - {name: b, resources: {requests: {cpu: "1"}}}
