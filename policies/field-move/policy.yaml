apiVersion: tollgate.dev/v1
kind: Policy
metadata: {name: field-move}
spec:
  module: std:field-move
  phase: convert
  settings:
    group: example.com
    kind: Widget
    versions: [v1alpha1, v1]
    fields:
      - {v1alpha1: /spec/size, v1: /spec/replicas}
      - {v1alpha1: /spec/host, v1: /spec/endpoint/host}
      - {v1: /spec/endpoint/tls}
