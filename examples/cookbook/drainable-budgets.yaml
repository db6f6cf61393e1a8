# A PodDisruptionBudget lets at least one pod go.
apiVersion: tollgate.dev/v1
kind: Policy
metadata: {name: drainable-budgets}
spec:
  module: std:cel
  rules:
    - {apiGroups: [policy], resources: [poddisruptionbudgets], operations: [CREATE, UPDATE]}
  settings:
    validations:
      - expression: >-
          !(string(object.spec.?maxUnavailable.orValue(1)) in ['0', '0%']) &&
          string(object.spec.?minAvailable.orValue(0)) != '100%'
        message: this budget would block every drain of a node
---
apiVersion: tollgate.dev/v1
kind: PolicyTest
metadata: {name: drainable-budgets}
spec:
  policies: [drainable-budgets]
  cases:
    - name: refuses zero
      object:
        apiVersion: policy/v1
        kind: PodDisruptionBudget
        metadata: {name: web}
        spec: {maxUnavailable: 0}
      expect: {allowed: false, message: "block every drain"}
    - name: refuses all
      object:
        apiVersion: policy/v1
        kind: PodDisruptionBudget
        metadata: {name: web}
        spec: {minAvailable: 100%}
      expect: {allowed: false, message: "block every drain"}
    - name: allows one
      object:
        apiVersion: policy/v1
        kind: PodDisruptionBudget
        metadata: {name: web}
        spec: {maxUnavailable: 1}
      expect: {allowed: true}
