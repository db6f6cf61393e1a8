# Workloads stay out of the namespace `default`.
apiVersion: tollgate.dev/v1
kind: Policy
metadata: {name: no-default-namespace}
spec:
  module: std:cel
  rules:
    - {apiGroups: [""], resources: [pods], operations: [CREATE]}
    - {apiGroups: [apps], resources: [deployments, statefulsets, daemonsets], operations: [CREATE]}
  settings:
    validations:
      - expression: request.namespace != 'default'
        message: use your team's namespace
---
apiVersion: tollgate.dev/v1
kind: PolicyTest
metadata: {name: no-default-namespace}
spec:
  policies: [no-default-namespace]
  cases:
    - name: refuses default
      object:
        apiVersion: v1
        kind: Pod
        metadata: {name: web}
      expect: {allowed: false, message: "team's namespace"}
    - name: allows another
      object:
        apiVersion: v1
        kind: Pod
        metadata: {name: web, namespace: shop}
      expect: {allowed: true}
