apiVersion: tollgate.dev/v1
kind: Policy
metadata:
  name: "POLICY_NAME"
spec:
  module: std:cel
  rules:
    - {apiGroups: [""], resources: [pods], operations: [CREATE]}
  settings:
    validations:
      - expression: object.metadata.?labels.owner.hasValue()
        message: the label "owner" is missing
