apiVersion: tollgate.dev/v1
kind: PolicyTest
metadata:
  name: "POLICY_NAME"
spec:
  policies: ["POLICY_NAME"]
  cases:
    - name: moves size to replicas
      object:
        apiVersion: example.com/v1alpha1
        kind: Widget
        metadata: {name: web}
        spec: {size: 3}
      desiredAPIVersion: example.com/v1
      expect:
        object:
          apiVersion: example.com/v1
          kind: Widget
          metadata: {name: web}
          spec: {replicas: 3}
