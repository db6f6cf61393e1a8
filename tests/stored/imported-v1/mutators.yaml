---
apiVersion: tollgate.dev/v1
kind: Policy
metadata:
  name: a-cache
spec:
  module: std:kyverno
  phase: mutate
  rules:
  - apiGroups:
    - "*"
    resources:
    - pods
    - pods/ephemeralcontainers
    operations:
    - CREATE
    - UPDATE
  - apiGroups:
    - "*"
    resources:
    - daemonsets
    operations:
    - CREATE
    - UPDATE
  - apiGroups:
    - "*"
    resources:
    - deployments
    operations:
    - CREATE
    - UPDATE
  - apiGroups:
    - "*"
    resources:
    - jobs
    operations:
    - CREATE
    - UPDATE
  - apiGroups:
    - "*"
    resources:
    - replicasets
    operations:
    - CREATE
    - UPDATE
  - apiGroups:
    - "*"
    resources:
    - replicationcontrollers
    operations:
    - CREATE
    - UPDATE
  - apiGroups:
    - "*"
    resources:
    - statefulsets
    operations:
    - CREATE
    - UPDATE
  - apiGroups:
    - "*"
    resources:
    - cronjobs
    operations:
    - CREATE
    - UPDATE
  settings:
    rules:
    - name: r0
      match:
        any:
        - resources:
            kinds:
            - "*/*/Pod/"
      mutate:
        foreach:
        - list: request.object.spec.containers
          patchStrategicMerge:
            spec:
              containers:
              - name: "{{ element.name }}"
                image: cache.example.com/{{ element.image }}
    - name: autogen-r0
      match:
        any:
        - resources:
            kinds:
            - "*/*/DaemonSet/"
            - "*/*/Deployment/"
            - "*/*/Job/"
            - "*/*/ReplicaSet/"
            - "*/*/ReplicationController/"
            - "*/*/StatefulSet/"
      mutate:
        foreach:
        - list: request.object.spec.template.spec.containers
          patchStrategicMerge:
            spec:
              template:
                spec:
                  containers:
                  - name: "{{ element.name }}"
                    image: cache.example.com/{{ element.image }}
    - name: autogen-cronjob-r0
      match:
        any:
        - resources:
            kinds:
            - "*/*/CronJob/"
      mutate:
        foreach:
        - list: request.object.spec.jobTemplate.spec.template.spec.containers
          patchStrategicMerge:
            spec:
              jobTemplate:
                spec:
                  template:
                    spec:
                      containers:
                      - name: "{{ element.name }}"
                        image: cache.example.com/{{ element.image }}
---
apiVersion: tollgate.dev/v1
kind: Policy
metadata:
  name: assign-a
spec:
  module: std:assign
  rules:
  - apiGroups:
    - ""
    resources:
    - pods
    operations:
    - CREATE
    - UPDATE
  - apiGroups:
    - ""
    resources:
    - pods/ephemeralcontainers
    operations:
    - CREATE
    - UPDATE
  - apiGroups:
    - ""
    resources:
    - pods/resize
    operations:
    - CREATE
    - UPDATE
  phase: mutate
  settings:
    kind: Assign
    applyTo:
    - groups:
      - ""
      versions:
      - v1
      kinds:
      - Pod
    location: "spec.containers[name: side].ports[name: web].hostPort"
    parameters:
      assign:
        value: 80
      pathTests:
      - subPath: "spec.containers[name: side].ports[name: web]"
        condition: MustExist
---
apiVersion: tollgate.dev/v1
kind: Policy
metadata:
  name: assign-b
spec:
  module: std:assign
  rules:
  - apiGroups:
    - ""
    resources:
    - pods
    operations:
    - CREATE
    - UPDATE
  - apiGroups:
    - ""
    resources:
    - pods/ephemeralcontainers
    operations:
    - CREATE
    - UPDATE
  - apiGroups:
    - ""
    resources:
    - pods/resize
    operations:
    - CREATE
    - UPDATE
  phase: mutate
  settings:
    kind: Assign
    applyTo:
    - groups:
      - ""
      versions:
      - v1
      kinds:
      - Pod
    location: "spec.containers[name: side].ports[name: web]"
    parameters:
      assign:
        value:
          name: web
          containerPort: 80
      pathTests:
      - subPath: "spec.containers[name: side]"
        condition: MustExist
      - subPath: "spec.containers[name: side].ports[name: web]"
        condition: MustNotExist
---
apiVersion: tollgate.dev/v1
kind: Policy
metadata:
  name: assign-c
spec:
  module: std:assign
  rules:
  - apiGroups:
    - ""
    resources:
    - pods
    operations:
    - CREATE
    - UPDATE
  - apiGroups:
    - ""
    resources:
    - pods/ephemeralcontainers
    operations:
    - CREATE
    - UPDATE
  - apiGroups:
    - ""
    resources:
    - pods/resize
    operations:
    - CREATE
    - UPDATE
  phase: mutate
  settings:
    kind: Assign
    applyTo:
    - groups:
      - ""
      versions:
      - v1
      kinds:
      - Pod
    location: "spec.containers[name: side]"
    parameters:
      assign:
        value:
          name: side
          image: side:1
      pathTests:
      - subPath: "spec.containers[name: side]"
        condition: MustNotExist
---
apiVersion: tollgate.dev/v1
kind: Policy
metadata:
  name: b-label
spec:
  module: std:kyverno
  phase: mutate
  rules:
  - apiGroups:
    - "*"
    resources:
    - pods
    - pods/ephemeralcontainers
    operations:
    - CREATE
    - UPDATE
  - apiGroups:
    - "*"
    resources:
    - daemonsets
    operations:
    - CREATE
    - UPDATE
  - apiGroups:
    - "*"
    resources:
    - deployments
    operations:
    - CREATE
    - UPDATE
  - apiGroups:
    - "*"
    resources:
    - jobs
    operations:
    - CREATE
    - UPDATE
  - apiGroups:
    - "*"
    resources:
    - replicasets
    operations:
    - CREATE
    - UPDATE
  - apiGroups:
    - "*"
    resources:
    - replicationcontrollers
    operations:
    - CREATE
    - UPDATE
  - apiGroups:
    - "*"
    resources:
    - statefulsets
    operations:
    - CREATE
    - UPDATE
  - apiGroups:
    - "*"
    resources:
    - cronjobs
    operations:
    - CREATE
    - UPDATE
  settings:
    rules:
    - name: r0
      match:
        any:
        - resources:
            kinds:
            - "*/*/Pod/"
      mutate:
        patchStrategicMerge:
          metadata:
            labels:
              team: shop
    - name: autogen-r0
      match:
        any:
        - resources:
            kinds:
            - "*/*/DaemonSet/"
            - "*/*/Deployment/"
            - "*/*/Job/"
            - "*/*/ReplicaSet/"
            - "*/*/ReplicationController/"
            - "*/*/StatefulSet/"
      mutate:
        patchStrategicMerge:
          spec:
            template:
              metadata:
                labels:
                  team: shop
    - name: autogen-cronjob-r0
      match:
        any:
        - resources:
            kinds:
            - "*/*/CronJob/"
      mutate:
        patchStrategicMerge:
          spec:
            jobTemplate:
              spec:
                template:
                  metadata:
                    labels:
                      team: shop
