# A new namespace is annotated with who made it.
apiVersion: tollgate.dev/v1
kind: Policy
metadata: {name: record-creator}
spec:
  module: std:cel
  phase: mutate
  rules:
    - {apiGroups: [""], resources: [namespaces], operations: [CREATE]}
  settings:
    mutations:
      - applyConfiguration:
          expression: >-
            Object{metadata: Object.metadata{annotations: {'example.com/creator': request.userInfo.username}}}
---
apiVersion: tollgate.dev/v1
kind: PolicyTest
metadata: {name: record-creator}
spec:
  policies: [record-creator]
  cases:
    - name: overwrites a false claim
      userInfo: {username: operator}
      object:
        apiVersion: v1
        kind: Namespace
        metadata: {name: shop, annotations: {example.com/creator: other}}
      expect:
        object:
          apiVersion: v1
          kind: Namespace
          metadata: {name: shop, annotations: {example.com/creator: operator}}
