apiVersion: tollgate.dev/v1
kind: Policy
metadata: {name: required-labels}
spec:
  module: std:rego
  rules: [{apiGroups: [apps], resources: [deployments], operations: [CREATE, UPDATE]}]
  settings:
    parameters: {labels: [team]}
    source: |
      package labels

      violation contains {"msg": sprintf("the label %s is missing", [label])} if {
        some label in input.parameters.labels
        not input.review.object.metadata.labels[label]
      }
---
apiVersion: tollgate.dev/v1
kind: Policy
metadata: {name: default-priority}
spec:
  module: std:rego
  phase: mutate
  rules: [{apiGroups: [""], resources: [pods], operations: [CREATE]}]
  settings:
    data: {class: standard}
    source: |
      package priority

      main := {"response": {"allowed": true, "patch": base64.encode(json.marshal(patch))}}

      patch contains {"op": "add", "path": "/spec/priorityClassName", "value": data.class} if {
        not input.request.object.spec.priorityClassName
      }
