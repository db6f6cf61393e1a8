# No Service has the type NodePort, or external IPs.
apiVersion: tollgate.dev/v1
kind: Policy
metadata: {name: no-node-ports}
spec:
  module: std:cel
  rules:
    - {apiGroups: [""], resources: [services], operations: [CREATE, UPDATE]}
  settings:
    validations:
      - expression: object.spec.?type != optional.of('NodePort')
        message: use an Ingress instead of a NodePort
      - expression: object.spec.?externalIPs.orValue([]).size() == 0
        message: remove spec.externalIPs
---
apiVersion: tollgate.dev/v1
kind: PolicyTest
metadata: {name: no-node-ports}
spec:
  policies: [no-node-ports]
  cases:
    - name: refuses a NodePort
      object:
        apiVersion: v1
        kind: Service
        metadata: {name: web}
        spec: {type: NodePort}
      expect: {allowed: false, message: "use an Ingress"}
    - name: refuses external IPs
      object:
        apiVersion: v1
        kind: Service
        metadata: {name: web}
        spec: {externalIPs: [192.0.2.1]}
      expect: {allowed: false, message: "externalIPs"}
    - name: allows a cluster IP
      object:
        apiVersion: v1
        kind: Service
        metadata: {name: web}
        spec: {type: ClusterIP}
      expect: {allowed: true}
