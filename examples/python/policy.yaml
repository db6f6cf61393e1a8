apiVersion: tollgate.dev/v1
kind: Policy
metadata: {name: service-types}
spec:
  module: policy.wasm
  settings: {forbid: [NodePort]}
  rules:
    - {apiGroups: [""], resources: [services], operations: [CREATE, UPDATE]}
