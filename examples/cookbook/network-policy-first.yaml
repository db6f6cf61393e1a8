# A namespace has a NetworkPolicy before it has a Deployment.
apiVersion: tollgate.dev/v1
kind: Policy
metadata: {name: network-policy-first}
spec:
  module: std:cel
  rules:
    - {apiGroups: [apps], resources: [deployments], operations: [CREATE]}
  lookups:
    - {apiVersion: networking.k8s.io/v1, kind: NetworkPolicy}
  settings:
    validations:
      - expression: lookup.list('networking.k8s.io/v1', 'NetworkPolicy', request.namespace).size() > 0
        message: create a NetworkPolicy in this namespace first
---
apiVersion: tollgate.dev/v1
kind: PolicyTest
metadata: {name: network-policy-first}
spec:
  policies: [network-policy-first]
  context:
    - {apiVersion: networking.k8s.io/v1, kind: NetworkPolicy, metadata: {name: deny, namespace: shop}}
  cases:
    - name: refuses an open namespace
      object:
        apiVersion: apps/v1
        kind: Deployment
        metadata: {name: web, namespace: lab}
      expect: {allowed: false, message: "NetworkPolicy"}
    - name: allows a closed one
      object:
        apiVersion: apps/v1
        kind: Deployment
        metadata: {name: web, namespace: shop}
      expect: {allowed: true}
