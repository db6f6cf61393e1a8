apiVersion: tollgate.dev/v1
kind: Policy
metadata:
  name: twins
spec:
  module: twins.wasm
  rules:
  - apiGroups:
    - ""
    resources:
    - pods
    operations:
    - CREATE
    - UPDATE
  - apiGroups:
    - ""
    resources:
    - pods/ephemeralcontainers
    operations:
    - CREATE
    - UPDATE
  - apiGroups:
    - ""
    resources:
    - pods/resize
    operations:
    - CREATE
    - UPDATE
  lookups:
  - apiVersion: v1
    kind: Pod
  settings:
    word: a twin
