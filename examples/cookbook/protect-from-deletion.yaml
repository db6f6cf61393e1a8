# Only the platform team deletes what is labelled `protected`.
apiVersion: tollgate.dev/v1
kind: Policy
metadata: {name: protect-from-deletion}
spec:
  module: std:cel
  rules:
    - {apiGroups: [""], resources: [namespaces, persistentvolumeclaims], operations: [DELETE]}
  objectSelector: {matchLabels: {protected: "true"}}
  settings:
    validations:
      - expression: "'platform' in request.userInfo.?groups.orValue([])"
        message: it is protected; ask the platform team
        reason: Forbidden
---
apiVersion: tollgate.dev/v1
kind: PolicyTest
metadata: {name: protect-from-deletion}
spec:
  policies: [protect-from-deletion]
  cases:
    - name: refuses others
      oldObject:
        apiVersion: v1
        kind: Namespace
        metadata: {name: shop, labels: {protected: "true"}}
      expect: {allowed: false, message: "protected"}
    - name: allows the team
      userInfo: {username: operator, groups: [platform]}
      oldObject:
        apiVersion: v1
        kind: Namespace
        metadata: {name: shop, labels: {protected: "true"}}
      expect: {allowed: true}
    - name: leaves the rest alone
      oldObject:
        apiVersion: v1
        kind: Namespace
        metadata: {name: lab}
      expect: {matched: false}
