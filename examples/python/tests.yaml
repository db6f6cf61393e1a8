apiVersion: tollgate.dev/v1
kind: PolicyTest
metadata: {name: service-types}
spec:
  policies: [service-types]
  cases:
    - name: denies a NodePort
      object: {apiVersion: v1, kind: Service, metadata: {name: web}, spec: {type: NodePort}}
      expect: {allowed: false, message: must not be NodePort}
    - name: allows the default type
      object: {apiVersion: v1, kind: Service, metadata: {name: web}, spec: {}}
      expect: {allowed: true}
