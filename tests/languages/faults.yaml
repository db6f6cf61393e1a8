# A fault always fails its case. The test that runs these holds each report to what it must show.
apiVersion: tollgate.dev/v1
kind: PolicyTest
metadata: {name: validator-faults}
spec:
  policies: [validator]
  context: [widgets.yaml]
  cases:
    - name: returns an error
      object:
        apiVersion: example.com/v1
        kind: Widget
        metadata: {name: a, namespace: shop}
        spec: {action: fail}
      expect: {allowed: true}
    - name: panics
      object:
        apiVersion: example.com/v1
        kind: Widget
        metadata: {name: a, namespace: shop}
        spec: {action: panic}
      expect: {allowed: true}
    - name: never ends
      object:
        apiVersion: example.com/v1
        kind: Widget
        metadata: {name: a, namespace: shop}
        spec: {action: spin}
      expect: {allowed: true}
---
apiVersion: tollgate.dev/v1
kind: PolicyTest
metadata: {name: mutator-faults}
spec:
  policies: [mutator]
  context: [widgets.yaml]
  cases:
    - name: cannot tell which of two items stayed
      object:
        apiVersion: example.com/v1
        kind: Widget
        metadata: {name: a, namespace: shop}
        spec: {steps: [{run: a, extra: 1}, {run: a, extra: 2}]}
      expect: {allowed: true}
