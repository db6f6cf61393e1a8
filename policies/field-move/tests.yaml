apiVersion: tollgate.dev/v1
kind: PolicyTest
metadata: {name: field-move}
spec:
  policies: [field-move]
  cases:
    - name: moves fields forward, and keeps the others
      desiredAPIVersion: example.com/v1
      object: &old
        apiVersion: example.com/v1alpha1
        kind: Widget
        metadata: {name: w}
        spec: {size: 9007199254740993, host: example.com, colour: red}
      expect:
        object: &new
          apiVersion: example.com/v1
          kind: Widget
          metadata: {name: w}
          spec: {replicas: 9007199254740993, endpoint: {host: example.com}, colour: red}
    - name: moves them back
      desiredAPIVersion: example.com/v1alpha1
      object: *new
      expect: {object: *old}
    - name: keeps a field that the old version lacks in an annotation
      desiredAPIVersion: example.com/v1alpha1
      object: &secure
        apiVersion: example.com/v1
        kind: Widget
        metadata: {name: w}
        spec: {endpoint: {host: example.com, tls: true}}
      expect:
        object: &stashed
          apiVersion: example.com/v1alpha1
          kind: Widget
          metadata:
            name: w
            annotations: {tollgate.dev/moved-fields: '{"v1:/spec/endpoint/tls":true}'}
          spec: {host: example.com}
    - name: restores that field
      desiredAPIVersion: example.com/v1
      object: *stashed
      expect: {object: *secure}
