# A namespace's `team` label cannot change once it is set.
apiVersion: tollgate.dev/v1
kind: Policy
metadata: {name: immutable-team}
spec:
  module: std:cel
  rules:
    - {apiGroups: [""], resources: [namespaces], operations: [UPDATE]}
  settings:
    validations:
      - expression: >-
          !oldObject.metadata.?labels.team.hasValue() ||
          object.metadata.?labels.team == oldObject.metadata.?labels.team
        message: the label team cannot change
---
apiVersion: tollgate.dev/v1
kind: PolicyTest
metadata: {name: immutable-team}
spec:
  policies: [immutable-team]
  cases:
    - name: refuses its removal
      oldObject:
        apiVersion: v1
        kind: Namespace
        metadata: {name: shop, labels: {team: a}}
      object:
        apiVersion: v1
        kind: Namespace
        metadata: {name: shop}
      expect: {allowed: false, message: "cannot change"}
    - name: allows a first value
      oldObject:
        apiVersion: v1
        kind: Namespace
        metadata: {name: shop}
      object:
        apiVersion: v1
        kind: Namespace
        metadata: {name: shop, labels: {team: a}}
      expect: {allowed: true}
