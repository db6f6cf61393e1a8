# Nobody new is made `cluster-admin`.
apiVersion: tollgate.dev/v1
kind: Policy
metadata: {name: no-cluster-admins}
spec:
  module: std:cel
  rules:
    - {apiGroups: [rbac.authorization.k8s.io], resources: [clusterrolebindings], operations: [CREATE, UPDATE]}
  settings:
    validations:
      - expression: >-
          object.roleRef.name != 'cluster-admin' ||
          object.?subjects.orValue([]).all(s, oldObject != null && s in oldObject.?subjects.orValue([]))
        message: bind a narrower role than cluster-admin
---
apiVersion: tollgate.dev/v1
kind: PolicyTest
metadata: {name: no-cluster-admins}
spec:
  policies: [no-cluster-admins]
  cases:
    - name: refuses a new one
      object:
        apiVersion: rbac.authorization.k8s.io/v1
        kind: ClusterRoleBinding
        metadata: {name: web}
        roleRef: {name: cluster-admin}
        subjects: [{kind: Group, name: everyone}]
      expect: {allowed: false, message: "narrower"}
    - name: allows view
      object:
        apiVersion: rbac.authorization.k8s.io/v1
        kind: ClusterRoleBinding
        metadata: {name: web}
        roleRef: {name: view}
        subjects: [{kind: Group, name: everyone}]
      expect: {allowed: true}
