apiVersion: tollgate.dev/v1
kind: Policy
metadata: {name: pod-defaulter}
spec:
  module: pod-webhook.wasm
  phase: mutate
  rules:
    - {apiGroups: [""], resources: [pods], operations: [CREATE]}
---
apiVersion: tollgate.dev/v1
kind: Policy
metadata: {name: pod-validator}
spec:
  module: pod-webhook.wasm
  phase: validate
  rules:
    - {apiGroups: [""], resources: [pods], operations: [CREATE, UPDATE]}
