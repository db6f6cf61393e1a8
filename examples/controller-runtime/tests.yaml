apiVersion: tollgate.dev/v1
kind: PolicyTest
metadata: {name: pod-webhook}
spec:
  policies: [pod-defaulter, pod-validator]
  cases:
    - name: requests memory where a container does not
      object:
        apiVersion: v1
        kind: Pod
        metadata: {name: web, labels: {team: shop}}
        spec:
          containers:
            - {name: web, image: "web:1"}
            - {name: proxy, image: "proxy:1", resources: {requests: {memory: 1Gi}}}
      expect:
        warnings: []
        object:
          apiVersion: v1
          kind: Pod
          metadata: {name: web, labels: {team: shop}}
          spec:
            containers:
              - {name: web, image: "web:1", resources: {requests: {memory: 64Mi}}}
              - {name: proxy, image: "proxy:1", resources: {requests: {memory: 1Gi}}}
    - name: refuses the tag latest
      object:
        apiVersion: v1
        kind: Pod
        metadata: {name: web}
        spec:
          containers: [{name: web, image: "web:latest"}]
      expect:
        allowed: false
        message: 'Pod "web" is invalid: spec.containers[0].image'
        warnings: [no team]
    - name: refuses a change of team
      userInfo: {username: ada}
      oldObject: {apiVersion: v1, kind: Pod, metadata: {name: web, labels: {team: shop}}}
      object: {apiVersion: v1, kind: Pod, metadata: {name: web, labels: {team: bank}}}
      expect: {allowed: false, message: ada may not change}
