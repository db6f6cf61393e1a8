apiVersion: tollgate.dev/v1
kind: Policy
metadata:
  name: "POLICY_NAME"
spec:
  module: POLICY_NAME.wasm
  settings:
    label: owner
