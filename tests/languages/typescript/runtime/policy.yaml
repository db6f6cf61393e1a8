apiVersion: tollgate.dev/v1
kind: Policy
metadata: {name: runtime}
spec:
  module: runtime.wasm
  phase: mutate
  settings: {range: ^1.2}
  limits: {memory: 32Mi}
  capabilities: {registries: [registry.example.com]}
