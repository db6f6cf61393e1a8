apiVersion: tollgate.dev/v1
kind: Policy
metadata:
  name: "POLICY_NAME"
spec:
  module: std:cel
  phase: mutate
  rules:
    - {apiGroups: [""], resources: [pods], operations: [CREATE]}
  settings:
    matchConditions:
      - {name: unowned, expression: "!object.metadata.?labels.owner.hasValue()"}
    mutations:
      - applyConfiguration:
          expression: 'Object{metadata: Object.metadata{labels: {"owner": "platform"}}}'
