# The least that `tollgate audit` needs to write reports. Skip it if the cluster has these CRDs.
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: policyreports.wgpolicyk8s.io
spec:
  group: wgpolicyk8s.io
  scope: Namespaced
  names: {kind: PolicyReport, plural: policyreports}
  versions:
    - name: v1alpha2
      served: true
      storage: true
      additionalPrinterColumns:
        - {name: Pass, type: integer, jsonPath: .summary.pass}
        - {name: Fail, type: integer, jsonPath: .summary.fail}
        - {name: Warn, type: integer, jsonPath: .summary.warn}
        - {name: Error, type: integer, jsonPath: .summary.error}
        - {name: Skip, type: integer, jsonPath: .summary.skip}
      schema:
        openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: clusterpolicyreports.wgpolicyk8s.io
spec:
  group: wgpolicyk8s.io
  scope: Cluster
  names: {kind: ClusterPolicyReport, plural: clusterpolicyreports}
  versions:
    - name: v1alpha2
      served: true
      storage: true
      additionalPrinterColumns:
        - {name: Pass, type: integer, jsonPath: .summary.pass}
        - {name: Fail, type: integer, jsonPath: .summary.fail}
        - {name: Warn, type: integer, jsonPath: .summary.warn}
        - {name: Error, type: integer, jsonPath: .summary.error}
        - {name: Skip, type: integer, jsonPath: .summary.skip}
      schema:
        openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}
