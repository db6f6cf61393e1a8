# An Ingress serves only hosts under the company's domain.
apiVersion: tollgate.dev/v1
kind: Policy
metadata: {name: ingress-domains}
spec:
  module: std:cel
  rules:
    - {apiGroups: [networking.k8s.io], resources: [ingresses], operations: [CREATE, UPDATE]}
  settings:
    validations:
      - expression: >-
          !has(object.spec.defaultBackend) &&
          object.spec.?rules.orValue([]).all(rule, rule.?host.orValue('').endsWith('.example.com'))
        message: give each rule a host under example.com, and no default backend
---
apiVersion: tollgate.dev/v1
kind: PolicyTest
metadata: {name: ingress-domains}
spec:
  policies: [ingress-domains]
  cases:
    - name: refuses a look-alike
      object:
        apiVersion: networking.k8s.io/v1
        kind: Ingress
        metadata: {name: web}
        spec: {rules: [{host: shop.notexample.com}]}
      expect: {allowed: false, message: "under example.com"}
    - name: refuses a rule for every host
      object:
        apiVersion: networking.k8s.io/v1
        kind: Ingress
        metadata: {name: web}
        spec: {rules: [{}]}
      expect: {allowed: false, message: "under example.com"}
    - name: allows a subdomain
      object:
        apiVersion: networking.k8s.io/v1
        kind: Ingress
        metadata: {name: web}
        spec: {rules: [{host: shop.example.com}]}
      expect: {allowed: true}
