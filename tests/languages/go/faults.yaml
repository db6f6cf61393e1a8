# A collection or a sleep must not cost the stack its callers.
apiVersion: tollgate.dev/v1
kind: PolicyTest
metadata: {name: go-faults}
spec:
  policies: [validator]
  context: [widgets.yaml]
  cases:
    - name: allocates without end
      object:
        apiVersion: example.com/v1
        kind: Widget
        metadata: {name: a, namespace: shop}
        spec: {action: churn}
      expect: {allowed: true}
    - name: sleeps
      object:
        apiVersion: example.com/v1
        kind: Widget
        metadata: {name: a, namespace: shop}
        spec: {action: sleep}
      expect: {allowed: true}
