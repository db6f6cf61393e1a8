# Pods that use the company's registry get its pull secret.
apiVersion: tollgate.dev/v1
kind: Policy
metadata: {name: pull-secret}
spec:
  module: std:cel
  phase: mutate
  rules:
    - {apiGroups: [""], resources: [pods], operations: [CREATE]}
  settings:
    matchConditions:
      - name: private-image
        expression: object.spec.containers.exists(c, c.image.startsWith('registry.example.com/'))
      - name: lacks-the-secret
        expression: "!object.spec.?imagePullSecrets.orValue([]).exists(s, s.name == 'registry')"
    mutations:
      - jsonPatch:
          expression: >-
            [JSONPatch{op: 'add', path: '/spec/imagePullSecrets',
              value: object.spec.?imagePullSecrets.orValue([]) + [{'name': 'registry'}]}]
---
apiVersion: tollgate.dev/v1
kind: PolicyTest
metadata: {name: pull-secret}
spec:
  policies: [pull-secret]
  cases:
    - name: adds it to the others
      object:
        apiVersion: v1
        kind: Pod
        metadata: {name: web}
        spec:
          containers: [{name: app, image: "registry.example.com/app:1"}]
          imagePullSecrets: [{name: own}]
      expect:
        object:
          apiVersion: v1
          kind: Pod
          metadata: {name: web}
          spec:
            containers: [{name: app, image: "registry.example.com/app:1"}]
            imagePullSecrets: [{name: own}, {name: registry}]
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
