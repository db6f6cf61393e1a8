apiVersion: tollgate.dev/v1
kind: PolicyTest
metadata: {name: no-privileged}
spec:
  policies: [no-privileged]
  cases:
    - name: allows an ordinary pod
      object:
        apiVersion: v1
        kind: Pod
        metadata: {name: web}
        spec:
          initContainers: null
          containers:
            - {name: app, image: app:1}
            - {name: proxy, image: proxy:1, securityContext: {privileged: false}}
      expect: {allowed: true}
    - name: names every offender, in a pod that has only generateName
      object:
        apiVersion: v1
        kind: Pod
        metadata: {generateName: web-}
        spec:
          initContainers: [{name: setup, image: setup:1, securityContext: {privileged: true}}]
          containers:
            - {name: app, image: app:1}
            - {name: proxy, image: proxy:1, securityContext: {privileged: true}}
      expect:
        allowed: false
        message: >-
          spec.containers[1].securityContext.privileged must be false or unset;
          container "setup" is privileged
    - name: looks inside a CronJob
      object:
        apiVersion: batch/v1
        kind: CronJob
        metadata: {name: backup}
        spec:
          schedule: "@daily"
          jobTemplate:
            spec:
              template:
                spec:
                  containers: [{name: app, image: app:1, securityContext: {privileged: true}}]
      expect: {allowed: false, message: "spec.jobTemplate.spec.template.spec.containers[0]"}
    - name: denies a privileged debug container
      subResource: ephemeralcontainers
      oldObject:
        apiVersion: v1
        kind: Pod
        metadata: {name: web}
        spec:
          containers: [{name: app, image: app:1}]
      object:
        apiVersion: v1
        kind: Pod
        metadata: {name: web}
        spec:
          containers: [{name: app, image: app:1}]
          ephemeralContainers: [{name: debug, image: busybox, securityContext: {privileged: true}}]
      expect: {allowed: false, message: "spec.ephemeralContainers[0]"}
    - name: lets an old privileged pod shed a finalizer
      oldObject: &old
        apiVersion: v1
        kind: Pod
        metadata: {name: web, finalizers: [example.com/cleanup]}
        spec: &privileged
          containers: [{name: app, image: app:1, securityContext: {privileged: true}}]
      object: {apiVersion: v1, kind: Pod, metadata: {name: web}, spec: *privileged}
      expect: {allowed: true}
    - name: denies a new image on a privileged pod
      oldObject: *old
      object:
        apiVersion: v1
        kind: Pod
        metadata: {name: web}
        spec:
          containers: [{name: app, image: app:2, securityContext: {privileged: true}}]
      expect: {allowed: false, message: privileged}
