apiVersion: tollgate.dev/v1
kind: PolicyTest
metadata: {name: config-init}
spec:
  policies: [config-init]
  cases:
    - name: goes first, and mounts its volume everywhere
      object:
        apiVersion: v1
        kind: Pod
        metadata:
          name: web
          annotations: {config.scccmd.github.com/destination: /config/app.yaml}
        spec:
          initContainers: [{name: migrate, image: migrate:1}]
          containers: [{name: app, image: app:1}]
      expect:
        object: &injected
          apiVersion: v1
          kind: Pod
          metadata:
            name: web
            annotations:
              config.scccmd.github.com/destination: /config/app.yaml
              config.scccmd.github.com/status: >-
                {"initContainers":["config-init"],"volumeMounts":["config-volume"],"volumes":["config-volume"]}
          spec:
            initContainers:
              - name: config-init
                image: wanderadock/scccmd:v0.0.2
                args: [get, values, --source, "http://config-service.default.svc:8080",
                  --application, app, --profile, production, --label, master,
                  --destination, /config/app.yaml]
                resources: &resources
                  requests: {cpu: 100m, memory: 10M}
                  limits: {cpu: 100m, memory: 50M}
                volumeMounts: &mounts [{name: config-volume, mountPath: /config}]
              - {name: migrate, image: migrate:1, volumeMounts: *mounts}
            containers: [{name: app, image: app:1, volumeMounts: *mounts}]
            volumes: [{name: config-volume, emptyDir: {}}]
    - name: replaces what its status lists
      object:
        apiVersion: v1
        kind: Pod
        metadata:
          name: web
          annotations:
            config.scccmd.github.com/destination: /config/app.yaml
            config.scccmd.github.com/status: >-
              {"initContainers":["stale"],"volumeMounts":["old"],"volumes":["old"]}
        spec:
          initContainers: [{name: migrate, image: migrate:1}, {name: stale, image: stale:1}]
          containers: [{name: app, image: app:1, volumeMounts: [{name: old, mountPath: /config}]}]
          volumes: [{name: old, emptyDir: {}}]
      expect: {object: *injected}
    - name: takes every override from annotations
      object:
        apiVersion: v1
        kind: Pod
        metadata:
          name: web
          annotations: &overrides
            config.scccmd.github.com/mapping: a.yaml:/etc/app/a.yaml
            config.scccmd.github.com/application: shop
            config.scccmd.github.com/container-name: fetch
            config.scccmd.github.com/volume-name: files
            config.scccmd.github.com/volume-mount: /etc/app
            config.scccmd.github.com/label: v2
            config.scccmd.github.com/profile: test
            config.scccmd.github.com/source: https://config.example.com
        spec:
          containers: [{name: app, image: app:1}]
      expect:
        object:
          apiVersion: v1
          kind: Pod
          metadata:
            name: web
            annotations:
              <<: *overrides
              config.scccmd.github.com/status: >-
                {"initContainers":["fetch"],"volumeMounts":["files"],"volumes":["files"]}
          spec:
            initContainers:
              - name: fetch
                image: wanderadock/scccmd:v0.0.2
                args: [get, files, --source, "https://config.example.com", --application, shop,
                  --profile, test, --label, v2, --files, "a.yaml:/etc/app/a.yaml"]
                resources: *resources
                volumeMounts: &files [{name: files, mountPath: /etc/app}]
            containers: [{name: app, image: app:1, volumeMounts: *files}]
            volumes: [{name: files, emptyDir: {}}]
    - name: denies a pod with nothing to fetch
      object:
        apiVersion: v1
        kind: Pod
        metadata: {name: web}
        spec: &bare {containers: [{name: app, image: app:1}]}
      expect:
        allowed: false
        message: config.scccmd.github.com/mapping or config.scccmd.github.com/destination
    - name: denies a clash with the pod's own volume
      object:
        apiVersion: v1
        kind: Pod
        metadata:
          name: web
          annotations: {config.scccmd.github.com/destination: /config/app.yaml}
        spec:
          containers: [{name: app, image: app:1}]
          volumes: [{name: config-volume, configMap: {name: web}}]
      expect: {allowed: false, message: config.scccmd.github.com/volume-name}
    - name: takes any other answer for no
      object: &declined
        apiVersion: v1
        kind: Pod
        metadata: {name: web, annotations: {config.scccmd.github.com/inject: maybe}}
        spec: *bare
      expect: {object: *declined}
    - name: leaves kube-public alone
      object: &system
        apiVersion: v1
        kind: Pod
        metadata: {name: web, namespace: kube-public}
        spec: *bare
      expect: {object: *system}
---
apiVersion: tollgate.dev/v1
kind: Policy
metadata: {name: config-on-request}
spec:
  module: std:config-init
  phase: mutate
  settings: {policy: disabled, annotation-prefix: example.com/}
---
apiVersion: tollgate.dev/v1
kind: PolicyTest
metadata: {name: config-on-request}
spec:
  policies: [config-on-request]
  cases:
    - name: leaves a pod that does not ask
      object: &silent
        apiVersion: v1
        kind: Pod
        metadata: {name: web}
        spec: &bare {containers: [{name: app, image: app:1}]}
      expect: {object: *silent}
    - name: hears yes in any case
      object:
        apiVersion: v1
        kind: Pod
        metadata: {name: web, annotations: {example.com/inject: "oN"}}
        spec: *bare
      expect: {allowed: false, message: example.com/mapping}
