# Pods get their namespace's `team` label.
apiVersion: tollgate.dev/v1
kind: Policy
metadata: {name: copy-team-label}
spec:
  module: std:cel
  phase: mutate
  rules:
    - {apiGroups: [""], resources: [pods], operations: [CREATE]}
  settings:
    mutations:
      - applyConfiguration:
          expression: >-
            Object{metadata: Object.metadata{labels: {?'team': namespaceObject.metadata.labels[?'team']}}}
---
apiVersion: tollgate.dev/v1
kind: PolicyTest
metadata: {name: copy-team-label}
spec:
  policies: [copy-team-label]
  context:
    - {apiVersion: v1, kind: Namespace, metadata: {name: shop, labels: {team: sales}}}
  cases:
    - name: copies it
      object:
        apiVersion: v1
        kind: Pod
        metadata: {name: web, namespace: shop, labels: {app: web}}
      expect:
        object:
          apiVersion: v1
          kind: Pod
          metadata: {name: web, namespace: shop, labels: {app: web, team: sales}}
    - name: does nothing without one
      object:
        apiVersion: v1
        kind: Pod
        metadata: {name: web, namespace: lab, labels: {app: web}}
      expect:
        object:
          apiVersion: v1
          kind: Pod
          metadata: {name: web, namespace: lab, labels: {app: web}}
