apiVersion: tollgate.dev/v1
kind: PolicyTest
metadata: {name: image-rewrite}
spec:
  policies: [image-rewrite]
  cases:
    - name: takes the longest match on whole components
      object:
        apiVersion: v1
        kind: Pod
        metadata: {name: web}
        spec:
          initContainers: [{name: a, image: nginx}]
          containers:
            - {name: b, image: bitnami/redis:7}
            - {name: c, image: bitnami-labs/tool:1}
          volumes: [{name: model, image: {reference: team/model:1}}]
      expect:
        object:
          apiVersion: v1
          kind: Pod
          metadata: {name: web}
          spec:
            initContainers: [{name: a, image: mirror.example.com/hub/library/nginx}]
            containers:
              - {name: b, image: mirror.example.com/bitnami/redis:7}
              - {name: c, image: mirror.example.com/hub/bitnami-labs/tool:1}
            volumes: [{name: model, image: {reference: mirror.example.com/hub/team/model:1}}]
    - name: keeps tag and digest, even against a pin
      object:
        apiVersion: v1
        kind: Pod
        metadata: {name: web}
        spec:
          containers:
            - name: a
              image: registry.k8s.io/autoscaler:v1@sha256:0a0a0a0a0a0a0a0a0a0a0a0a0a0a0a0a0a0a0a0a0a0a0a0a0a0a0a0a0a0a0a0a
      expect:
        object:
          apiVersion: v1
          kind: Pod
          metadata: {name: web}
          spec:
            containers:
              - name: a
                image: registry.k8s.io/approved/autoscaler:v1@sha256:0a0a0a0a0a0a0a0a0a0a0a0a0a0a0a0a0a0a0a0a0a0a0a0a0a0a0a0a0a0a0a0a
    - name: pins by version, or else by default
      object:
        apiVersion: v1
        kind: Pod
        metadata: {name: web}
        spec:
          containers:
            - {name: a, image: registry.k8s.io/autoscaler:old}
            - {name: b, image: quay.io/agent}
      expect:
        object:
          apiVersion: v1
          kind: Pod
          metadata: {name: web}
          spec:
            containers:
              - {name: a, image: registry.k8s.io/approved/autoscaler:v1.27.3}
              - {name: b, image: quay.io/agent:v2}
    - name: leaves what is mirrored, unmatched or malformed
      object:
        apiVersion: v1
        kind: Pod
        metadata: {name: web}
        spec:
          containers: &untouched
            - {name: a, image: registry.k8s.io/approved/pause:3}
            - {name: b, image: quay.io/other}
            - {name: c, image: NGINX}
      expect:
        warnings: ['"NGINX" is not an image reference']
        object:
          apiVersion: v1
          kind: Pod
          metadata: {name: web}
          spec:
            containers: *untouched
    - name: knows each spelling of a registry
      object:
        apiVersion: v1
        kind: Pod
        metadata: {name: web}
        spec:
          containers:
            - {name: a, image: registry-1.docker.io/library/nginx:1}
            - {name: b, image: registry.hub.docker.com/bitnami/redis:7}
            - {name: c, image: "Index.Docker.io:443/nginx:1"}
            - {name: d, image: "Quay.io:443/agent:v0"}
      expect:
        object:
          apiVersion: v1
          kind: Pod
          metadata: {name: web}
          spec:
            containers:
              - {name: a, image: mirror.example.com/hub/library/nginx:1}
              - {name: b, image: mirror.example.com/bitnami/redis:7}
              - {name: c, image: mirror.example.com/hub/library/nginx:1}
              - {name: d, image: "Quay.io:443/agent:v2"}
