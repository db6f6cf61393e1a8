# Load balancers are internal.
apiVersion: tollgate.dev/v1
kind: Policy
metadata: {name: internal-load-balancers}
spec:
  module: std:cel
  rules:
    - {apiGroups: [""], resources: [services], operations: [CREATE, UPDATE]}
  settings:
    params: {annotation: networking.gke.io/load-balancer-type, value: Internal}
    validations:
      - expression: >-
          object.spec.?type != optional.of('LoadBalancer') ||
          object.metadata.?annotations[?params.annotation] == optional.of(params.value)
        messageExpression: "'a load balancer needs the annotation %s: %s'.format([params.annotation, params.value])"
---
apiVersion: tollgate.dev/v1
kind: PolicyTest
metadata: {name: internal-load-balancers}
spec:
  policies: [internal-load-balancers]
  cases:
    - name: refuses a public one
      object:
        apiVersion: v1
        kind: Service
        metadata: {name: web}
        spec: {type: LoadBalancer}
      expect: {allowed: false, message: "needs the annotation"}
    - name: allows an internal one
      object:
        apiVersion: v1
        kind: Service
        metadata: {name: web, annotations: {networking.gke.io/load-balancer-type: Internal}}
        spec: {type: LoadBalancer}
      expect: {allowed: true}
    - name: allows a plain Service
      object:
        apiVersion: v1
        kind: Service
        metadata: {name: web}
        spec: {}
      expect: {allowed: true}
