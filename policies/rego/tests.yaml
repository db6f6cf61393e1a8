apiVersion: tollgate.dev/v1
kind: PolicyTest
metadata: {name: rego}
spec:
  policies: [required-labels, default-priority]
  cases:
    - name: allows a Deployment with the label
      object: {apiVersion: apps/v1, kind: Deployment, metadata: {name: shop, labels: {team: shop}}, spec: {}}
      expect: {allowed: true}
    - name: refuses one without it
      object: {apiVersion: apps/v1, kind: Deployment, metadata: {name: shop}, spec: {}}
      expect: {allowed: false, message: the label team is missing}
    - name: gives a pod the default class
      object:
        apiVersion: v1
        kind: Pod
        metadata: {name: shop}
        spec: {containers: [{name: app, image: app:1}]}
      expect:
        object:
          apiVersion: v1
          kind: Pod
          metadata: {name: shop}
          spec: {containers: [{name: app, image: app:1}], priorityClassName: standard}
