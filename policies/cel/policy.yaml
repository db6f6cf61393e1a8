apiVersion: tollgate.dev/v1
kind: Policy
metadata: {name: replicas}
spec:
  module: std:cel
  rules: [{apiGroups: [apps], resources: [deployments], operations: [CREATE, UPDATE]}]
  settings:
    variables:
      - {name: replicas, expression: "object.spec.?replicas.orValue(1)"}
    validations:
      - expression: variables.replicas >= 2
        messageExpression: "'needs 2 replicas, and has %d'.format([variables.replicas])"
---
apiVersion: tollgate.dev/v1
kind: Policy
metadata: {name: pull-always}
spec:
  module: std:cel
  phase: mutate
  rules: [{apiGroups: [""], resources: [pods], operations: [CREATE]}]
  settings:
    mutations:
      - applyConfiguration:
          expression: >
            Object{spec: Object.spec{containers: object.spec.containers.map(c,
              Object.spec.containers{name: c.name, imagePullPolicy: 'Always'})}}
