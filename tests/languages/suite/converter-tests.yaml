apiVersion: tollgate.dev/v1
kind: PolicyTest
metadata: {name: converter}
spec:
  policies: [converter]
  context: [widgets.yaml]
  cases:
    - name: computes with a 64-bit integer
      desiredAPIVersion: example.com/v2
      object:
        apiVersion: example.com/v1
        kind: Widget
        metadata: {name: a, namespace: shop}
        spec: {size: 9007199254740994}
      expect:
        object:
          apiVersion: example.com/v2
          kind: Widget
          metadata: {name: a, namespace: shop}
          spec: {replicas: 9007199254740995}
    - name: keeps all that it does not touch
      desiredAPIVersion: example.com/v2
      object:
        apiVersion: example.com/v1
        kind: Widget
        metadata: {name: a, namespace: shop}
        spec: {size: 1, extra: [-9223372036854775808, 0.1, true, "\u00e9\n\"", {}, []]}
      expect:
        object:
          apiVersion: example.com/v2
          kind: Widget
          metadata: {name: a, namespace: shop}
          spec: {replicas: 2, extra: [-9223372036854775808, 0.1, true, "\u00e9\n\"", {}, []]}
