# A Deployment in a production namespace has at least two replicas.
apiVersion: tollgate.dev/v1
kind: Policy
metadata: {name: production-replicas}
spec:
  module: std:cel
  rules:
    - {apiGroups: [apps], resources: [deployments], operations: [CREATE, UPDATE]}
  settings:
    validations:
      - expression: >-
          namespaceObject.metadata.labels[?'env'] != optional.of('prod') ||
          object.spec.?replicas.orValue(1) >= 2
        message: a Deployment in production needs at least 2 replicas
---
apiVersion: tollgate.dev/v1
kind: PolicyTest
metadata: {name: production-replicas}
spec:
  policies: [production-replicas]
  context:
    - {apiVersion: v1, kind: Namespace, metadata: {name: shop, labels: {env: prod}}}
  cases:
    - name: refuses one replica in production
      object:
        apiVersion: apps/v1
        kind: Deployment
        metadata: {name: web, namespace: shop}
        spec: {replicas: 1}
      expect: {allowed: false, message: "at least 2"}
    - name: allows two
      object:
        apiVersion: apps/v1
        kind: Deployment
        metadata: {name: web, namespace: shop}
        spec: {replicas: 2}
      expect: {allowed: true}
    - name: allows one elsewhere
      object:
        apiVersion: apps/v1
        kind: Deployment
        metadata: {name: web, namespace: lab}
        spec: {replicas: 1}
      expect: {allowed: true}
