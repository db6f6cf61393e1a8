# A module that serves several phases needs its capabilities in each.
apiVersion: tollgate.dev/v1
kind: Policy
metadata: {name: validator}
spec:
  module: validator.wasm
  rules:
    - {apiGroups: [example.com], resources: [widgets], operations: [CREATE, UPDATE, DELETE]}
  # One more than 2^53, which a float cannot hold.
  settings: {limit: 9007199254740993}
  lookups:
    - {apiVersion: v1, kind: ConfigMap}
    - {apiVersion: example.com/v1, kind: Widget}
  capabilities: {authorizer: true, registries: [registry.example.com], urls: ["https://stock.example.com/*"]}
---
apiVersion: tollgate.dev/v1
kind: Policy
metadata: {name: mutator}
spec:
  module: mutator.wasm
  phase: mutate
  rules:
    - {apiGroups: [example.com], resources: [widgets], operations: [CREATE, UPDATE, DELETE]}
  settings: {limit: 9007199254740993}
  capabilities: {authorizer: true, registries: [registry.example.com], urls: ["https://stock.example.com/*"]}
---
apiVersion: tollgate.dev/v1
kind: Policy
metadata: {name: converter}
spec:
  module: converter.wasm
  phase: convert
  capabilities: {authorizer: true, registries: [registry.example.com], urls: ["https://stock.example.com/*"]}
