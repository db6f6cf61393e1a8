---
apiVersion: tollgate.dev/v1
kind: Policy
metadata:
  name: classic-audit
spec:
  module: std:kyverno
  mode: audit
  rules:
  - apiGroups:
    - "*"
    resources:
    - pods
    - pods/ephemeralcontainers
    operations:
    - CREATE
  - apiGroups:
    - "*"
    resources:
    - deployments
    operations:
    - CREATE
  settings:
    action: Audit
    rules:
    - name: team
      match:
        any:
        - resources:
            kinds:
            - "*/*/Pod/"
            operations:
            - CREATE
      exclude:
        any:
        - resources:
            namespaces:
            - free
      validate:
        message: "{{ request.object.spec.containers[0].name }} needs a team"
        pattern:
          metadata:
            labels:
              team: ?*
      failureAction: Enforce
      failureActionOverrides:
      - action: Audit
        namespaces:
        - lax
      exceptions:
      - match:
          any:
          - resources:
              names:
              - excepted
    - name: autogen-team
      match:
        any:
        - resources:
            kinds:
            - "*/*/Deployment/"
            operations:
            - CREATE
      exclude:
        any:
        - resources:
            namespaces:
            - free
      validate:
        message: "{{ request.object.spec.template.spec.containers[0].name }} needs a team"
        pattern:
          spec:
            template:
              metadata:
                labels:
                  team: ?*
      failureAction: Enforce
      failureActionOverrides:
      - action: Audit
        namespaces:
        - lax
---
apiVersion: tollgate.dev/v1
kind: Policy
metadata:
  name: classic-mutate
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
    - deployments
    operations:
    - CREATE
    - UPDATE
  settings:
    rules:
    - name: cache
      match:
        resources:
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
    - name: autogen-cache
      match:
        resources:
          kinds:
          - "*/*/Deployment/"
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
---
apiVersion: tollgate.dev/v1
kind: Policy
metadata:
  name: classic
spec:
  module: std:kyverno
  rules:
  - apiGroups:
    - "*"
    resources:
    - pods
    - pods/ephemeralcontainers
    operations:
    - CREATE
  - apiGroups:
    - "*"
    resources:
    - pods
    - pods/ephemeralcontainers
    operations:
    - CREATE
    - UPDATE
    - DELETE
  - apiGroups:
    - "*"
    resources:
    - deployments
    operations:
    - CREATE
  - apiGroups:
    - "*"
    resources:
    - deployments
    operations:
    - CREATE
    - UPDATE
    - DELETE
  lookups:
  - apiVersion: v1
    kind: ConfigMap
  settings:
    action: Enforce
    kinds:
      configmaps: ConfigMap
    rules:
    - name: team
      match:
        any:
        - resources:
            kinds:
            - "*/*/Pod/"
            operations:
            - CREATE
      exclude:
        any:
        - resources:
            namespaces:
            - free
      validate:
        message: "{{ request.object.spec.containers[0].name }} needs a team"
        pattern:
          metadata:
            labels:
              team: ?*
      failureAction: Enforce
      failureActionOverrides:
      - action: Audit
        namespaces:
        - lax
      exceptions:
      - match:
          any:
          - resources:
              names:
              - excepted
    - name: count
      match:
        resources:
          kinds:
          - "*/*/Pod/"
      context:
      - name: limits
        configMap:
          name: limits
          namespace: default
      validate:
        message: too many
        deny:
          conditions:
          - key: "{{ length(request.object.spec.containers) }}"
            operator: greaterthan
            value: "{{ limits.data.most }}"
      failureAction: Enforce
    - name: pid
      match:
        resources:
          kinds:
          - "*/*/Pod/"
      failureAction: Enforce
      cel:
        validations:
        - expression: "!object.spec.?hostPID.orValue(false)"
          message: no host PID
        matchConditions:
        - name: new
          expression: request.operation == 'CREATE'
    - name: autogen-team
      match:
        any:
        - resources:
            kinds:
            - "*/*/Deployment/"
            operations:
            - CREATE
      exclude:
        any:
        - resources:
            namespaces:
            - free
      validate:
        message: "{{ request.object.spec.template.spec.containers[0].name }} needs a team"
        pattern:
          spec:
            template:
              metadata:
                labels:
                  team: ?*
      failureAction: Enforce
      failureActionOverrides:
      - action: Audit
        namespaces:
        - lax
    - name: autogen-count
      match:
        resources:
          kinds:
          - "*/*/Deployment/"
      context:
      - name: limits
        configMap:
          name: limits
          namespace: default
      validate:
        message: too many
        deny:
          conditions:
          - key: "{{ length(request.object.spec.template.spec.containers) }}"
            operator: greaterthan
            value: "{{ limits.data.most }}"
      failureAction: Enforce
    - name: autogen-pid
      match:
        resources:
          kinds:
          - "*/*/Deployment/"
      failureAction: Enforce
      cel:
        validations:
        - expression: "!object.spec.template.spec.?hostPID.orValue(false)"
          message: no host PID
        matchConditions:
        - name: new
          expression: request.operation == 'CREATE'
---
apiVersion: tollgate.dev/v1
kind: Policy
metadata:
  name: mutating
spec:
  module: std:kyverno
  phase: mutate
  rules:
  - apiGroups:
    - ""
    apiVersions:
    - v1
    resources:
    - pods
    operations:
    - CREATE
    scope: "*"
  - apiGroups:
    - apps
    resources:
    - deployments
    operations:
    - CREATE
  settings:
    rules:
    - name: ""
      match:
        resources:
          kinds:
          - /*/Pod/
      cel:
        mutations:
        - patchType: JSONPatch
          jsonPatch:
            expression: "[JSONPatch{op: 'add', path: '/spec/hostname', value: 'h'}]"
        - patchType: ApplyConfiguration
          applyConfiguration:
            expression: "Object{spec: Object.spec{subdomain: 's'}}"
      exceptions: []
    - name: autogen-
      match:
        resources:
          kinds:
          - apps/v1/Deployment/
      cel:
        mutations:
        - patchType: JSONPatch
          jsonPatch:
            expression: |-
              ([JSONPatch{op: 'add', path: '/spec/hostname', value: 'h'}]
              ).map(it, has(it.value) ? JSONPatch{op: it.op, path: '/spec/template' + it.path, value: it.value} : has(it.from) ? JSONPatch{op: it.op, path: '/spec/template' + it.path, from: '/spec/template' + it.from} : JSONPatch{op: it.op, path: '/spec/template' + it.path})
        - patchType: ApplyConfiguration
          applyConfiguration:
            expression: |-
              Object{spec: Object.spec{template: Object.spec.template{spec: Object.spec.template.spec{subdomain: 's'}}
              }
              }
      exceptions: []
---
apiVersion: tollgate.dev/v1
kind: Policy
metadata:
  name: validating
spec:
  module: std:kyverno
  rules:
  - apiGroups:
    - ""
    apiVersions:
    - v1
    resources:
    - pods
    operations:
    - CREATE
    scope: "*"
  - apiGroups:
    - apps
    resources:
    - deployments
    operations:
    - CREATE
  settings:
    rules:
    - name: ""
      match:
        resources:
          kinds:
          - /*/Pod/
      cel:
        validations:
        - expression: "!object.spec.?hostIPC.orValue(false)"
          message: no host IPC
      exceptions:
      - matchConditions:
        - name: a
          expression: object.metadata.name == 'excepted'
    - name: autogen-
      match:
        resources:
          kinds:
          - apps/v1/Deployment/
      cel:
        validations:
        - expression: "!object.spec.template.spec.?hostIPC.orValue(false)"
          message: no host IPC
      exceptions:
      - matchConditions:
        - name: a
          expression: object.metadata.name == 'excepted'
