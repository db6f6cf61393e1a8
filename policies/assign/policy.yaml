apiVersion: tollgate.dev/v1
kind: Policy
metadata: {name: assign}
spec:
  module: std:assign
  phase: mutate
  rules: [{apiGroups: [""], resources: [pods], operations: [CREATE]}]
  settings:
    kind: Assign
    applyTo: [{groups: [""], versions: [v1], kinds: [Pod]}]
    location: "spec.containers[name: *].securityContext.readOnlyRootFilesystem"
    parameters:
      pathTests: [{subPath: "spec.containers[name: *].securityContext.readOnlyRootFilesystem", condition: MustNotExist}]
      assign: {value: true}
