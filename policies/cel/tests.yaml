apiVersion: tollgate.dev/v1
kind: PolicyTest
metadata: {name: cel}
spec:
  policies: [replicas, pull-always]
  cases:
    - name: allows two replicas
      object: {apiVersion: apps/v1, kind: Deployment, metadata: {name: shop}, spec: {replicas: 2}}
      expect: {allowed: true}
    - name: refuses the default of one
      object: {apiVersion: apps/v1, kind: Deployment, metadata: {name: shop}, spec: {}}
      expect: {allowed: false, message: "needs 2 replicas, and has 1"}
    - name: merges into each container by its name
      object:
        apiVersion: v1
        kind: Pod
        metadata: {name: shop}
        spec: {containers: [{name: app, image: app:1}, {name: proxy, image: proxy:1}]}
      expect:
        object:
          apiVersion: v1
          kind: Pod
          metadata: {name: shop}
          spec:
            containers:
              - {name: app, image: app:1, imagePullPolicy: Always}
              - {name: proxy, image: proxy:1, imagePullPolicy: Always}
