apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: policies.tollgate.dev
spec:
  group: tollgate.dev
  scope: Cluster
  names:
    kind: Policy
    plural: policies
    singular: policy
    shortNames:
    - tgp
  versions:
  - name: v1
    served: true
    storage: true
    subresources:
      status: {}
    additionalPrinterColumns:
    - name: Module
      type: string
      jsonPath: .spec.module
      priority: 0
    - name: Phase
      type: string
      jsonPath: .spec.phase
      priority: 0
    - name: Mode
      type: string
      jsonPath: .spec.mode
      priority: 0
    - name: Ready
      type: string
      jsonPath: .status.conditions[?(@.type=="Ready")].status
      priority: 0
    - name: Reason
      type: string
      jsonPath: .status.conditions[?(@.type=="Ready")].reason
      priority: 0
    - name: Age
      type: date
      jsonPath: .metadata.creationTimestamp
      priority: 0
    - name: Digest
      type: string
      jsonPath: .status.digest
      priority: 1
    - name: Error
      type: string
      jsonPath: .status.error
      priority: 1
    schema:
      openAPIV3Schema:
        type: object
        required:
        - spec
        properties:
          spec:
            type: object
            properties:
              module:
                type: string
                description: "`std:NAME`, a file relative to this one, or `oci://HOST/REPOSITORY:TAG`."
                pattern: ^(std:|oci://)
              settings:
                description: Given to the module, which may refuse them.
                x-kubernetes-preserve-unknown-fields: true
              phase:
                type: string
                enum:
                - validate
                - mutate
                - convert
                description: "`validate` (default), `mutate` or `convert`."
                default: validate
              path:
                type: string
                description: >-
                  Where it is served. Default `/<phase>/<name>`. Policies that share a path form
                  a chain.
              order:
                type: integer
                format: int32
                description: Its place in a chain, lowest first. Ties go by name. Default 0.
                default: 0
              member:
                type: string
                description: >-
                  Makes a validator decide nothing itself. Later policies of its chain find its
                  verdict at `request.members.NAME`.
              reinvocationPolicy:
                type: string
                enum:
                - IfNeeded
                - Never
                description: "Whether a mutator runs again after a later one changed the object: `IfNeeded` (default) or `Never`."
              mode:
                type: string
                enum:
                - enforce
                - warn
                - audit
                description: "`enforce` (default), `warn` or `audit`."
                default: enforce
              modes:
                type: array
                items:
                  type: object
                  properties:
                    namespaces:
                      description: Globs of the namespaces.
                      type: array
                      items:
                        type: string
                    namespaceSelector:
                      description: Matches the labels of the namespace. With `namespaces`, both must fit.
                      type: object
                      properties:
                        matchLabels:
                          description: Labels that must all be present with these values.
                          type: object
                          additionalProperties:
                            type: string
                        matchExpressions:
                          description: Requirements that must all hold.
                          type: array
                          items:
                            type: object
                            properties:
                              key:
                                description: The label's key.
                                type: string
                              operator:
                                description: "`In`, `NotIn`, `Exists` or `DoesNotExist`."
                                type: string
                                enum:
                                - In
                                - NotIn
                                - Exists
                                - DoesNotExist
                              values:
                                description: For `In` and `NotIn`.
                                type: array
                                items:
                                  type: string
                            required:
                            - key
                            - operator
                    mode:
                      description: "`enforce`, `warn` or `audit`."
                      type: string
                      enum:
                      - enforce
                      - warn
                      - audit
                  required:
                  - mode
                description: Other modes for some namespaces. The first entry that fits wins.
              failurePolicy:
                type: string
                enum:
                - Fail
                - Ignore
                - IgnoreOutage
                description: >-
                  Whether a fault denies (`Fail`, default) or allows with a warning (`Ignore`).
                  Under `IgnoreOutage` it denies, but a failed call to the server allows.
                default: Fail
              rules:
                type: array
                items:
                  type: object
                  properties:
                    apiGroups:
                      description: "API groups: `\"\"` is the core group and `*` is all."
                      type: array
                      items:
                        type: string
                    apiVersions:
                      description: The versions that the API server is to send. Default `*`.
                      type: array
                      items:
                        type: string
                      default:
                      - "*"
                    resources:
                      description: Plural names, such as `pods`, `pods/exec`, `*` or `*/*`.
                      type: array
                      items:
                        type: string
                    operations:
                      description: "`CREATE`, `UPDATE`, `DELETE`, `CONNECT` or `*`."
                      type: array
                      items:
                        type: string
                        enum:
                        - CREATE
                        - UPDATE
                        - DELETE
                        - CONNECT
                        - "*"
                    scope:
                      description: "`Namespaced`, `Cluster` or `*` (default)."
                      type: string
                      enum:
                      - Cluster
                      - Namespaced
                      - "*"
                      default: "*"
                  required:
                  - apiGroups
                  - resources
                  - operations
                description: "As in a webhook configuration. Default: the module's, else everything sent."
              objectSelector:
                type: object
                description: Matches the labels of the new object or the old one.
                properties:
                  matchLabels:
                    type: object
                    description: Labels that must all be present with these values.
                    additionalProperties:
                      type: string
                  matchExpressions:
                    type: array
                    items:
                      type: object
                      properties:
                        key:
                          description: The label's key.
                          type: string
                        operator:
                          description: "`In`, `NotIn`, `Exists` or `DoesNotExist`."
                          type: string
                          enum:
                          - In
                          - NotIn
                          - Exists
                          - DoesNotExist
                        values:
                          description: For `In` and `NotIn`.
                          type: array
                          items:
                            type: string
                      required:
                      - key
                      - operator
                    description: Requirements that must all hold.
              namespaceSelector:
                type: object
                description: Matches the labels of the object's namespace. A chain must share it.
                properties:
                  matchLabels:
                    type: object
                    description: Labels that must all be present with these values.
                    additionalProperties:
                      type: string
                  matchExpressions:
                    type: array
                    items:
                      type: object
                      properties:
                        key:
                          description: The label's key.
                          type: string
                        operator:
                          description: "`In`, `NotIn`, `Exists` or `DoesNotExist`."
                          type: string
                          enum:
                          - In
                          - NotIn
                          - Exists
                          - DoesNotExist
                        values:
                          description: For `In` and `NotIn`.
                          type: array
                          items:
                            type: string
                      required:
                      - key
                      - operator
                    description: Requirements that must all hold.
              namespaces:
                type: array
                items:
                  type: string
                description: >-
                  Globs of the namespaces to judge. Default all. Cluster-scoped objects are
                  always judged.
              excludeNamespaces:
                type: array
                items:
                  type: string
                description: Globs of the namespaces to leave alone.
              tenant:
                type: string
                description: >-
                  The namespace whose users wrote it. It is sent, and may look up, only what a
                  NamespacedPolicy there would.
              matchConditions:
                type: array
                items:
                  type: object
                  properties:
                    name:
                      description: Unique in the list.
                      type: string
                    expression:
                      description: >-
                        CEL that gives a bool, from `object`, `oldObject`, `request`, `pod` or
                        `authorizer`.
                      type: string
                  required:
                  - name
                  - expression
                description: >-
                  CEL conditions, for any module. One that is false skips the policy; an error is
                  a fault.
              expansion:
                type: object
                description: >-
                  Shows a validator what a workload would create, in place of the workload that
                  it matches.
                properties:
                  templates:
                    type: array
                    items:
                      type: object
                      properties:
                        name:
                          description: Each violation starts with `[Implied by NAME]`.
                          type: string
                        applyTo:
                          description: The kinds that it expands.
                          type: array
                          items:
                            type: object
                            properties:
                              groups:
                                description: With no wildcard. The core group is `""`.
                                type: array
                                items:
                                  type: string
                              versions:
                                description: With no wildcard.
                                type: array
                                items:
                                  type: string
                              kinds:
                                description: With no wildcard.
                                type: array
                                items:
                                  type: string
                            required:
                            - groups
                            - versions
                            - kinds
                        templateSource:
                          description: The field that holds the object, such as `spec.template`.
                          type: string
                        generatedGVK:
                          description: The kind of that object.
                          type: object
                          properties:
                            group:
                              description: Default the core group.
                              type: string
                              default: ""
                            version:
                              description: Such as `v1`.
                              type: string
                            kind:
                              description: Such as `Pod`.
                              type: string
                          required:
                          - version
                          - kind
                        mutators:
                          description: They run on that object in this order, until it stays the same.
                          type: array
                          items:
                            type: object
                            properties:
                              name:
                                description: For messages.
                                type: string
                              settings:
                                description: As for `std:assign` or `std:assign-external`.
                                x-kubernetes-preserve-unknown-fields: true
                              objectName:
                                description: A glob of the generated object's name.
                                type: string
                              scope:
                                description: Whether the object must be in a namespace, or in none.
                                type: string
                                enum:
                                - Cluster
                                - Namespaced
                                - "*"
                                - null
                              objectSelector:
                                description: Matches the labels of the generated object.
                                type: object
                                properties:
                                  matchLabels:
                                    description: Labels that must all be present with these values.
                                    type: object
                                    additionalProperties:
                                      type: string
                                  matchExpressions:
                                    description: Requirements that must all hold.
                                    type: array
                                    items:
                                      type: object
                                      properties:
                                        key:
                                          description: The label's key.
                                          type: string
                                        operator:
                                          description: "`In`, `NotIn`, `Exists` or `DoesNotExist`."
                                          type: string
                                          enum:
                                          - In
                                          - NotIn
                                          - Exists
                                          - DoesNotExist
                                        values:
                                          description: For `In` and `NotIn`.
                                          type: array
                                          items:
                                            type: string
                                      required:
                                      - key
                                      - operator
                              namespaceSelector:
                                description: Matches the labels of its namespace.
                                type: object
                                properties:
                                  matchLabels:
                                    description: Labels that must all be present with these values.
                                    type: object
                                    additionalProperties:
                                      type: string
                                  matchExpressions:
                                    description: Requirements that must all hold.
                                    type: array
                                    items:
                                      type: object
                                      properties:
                                        key:
                                          description: The label's key.
                                          type: string
                                        operator:
                                          description: "`In`, `NotIn`, `Exists` or `DoesNotExist`."
                                          type: string
                                          enum:
                                          - In
                                          - NotIn
                                          - Exists
                                          - DoesNotExist
                                        values:
                                          description: For `In` and `NotIn`.
                                          type: array
                                          items:
                                            type: string
                                      required:
                                      - key
                                      - operator
                              namespaces:
                                description: Globs of the namespaces in which it runs. Default all.
                                type: array
                                items:
                                  type: string
                              excludeNamespaces:
                                description: Globs of the namespaces in which it does not.
                                type: array
                                items:
                                  type: string
                            required:
                            - name
                            - settings
                      required:
                      - name
                      - applyTo
                      - templateSource
                      - generatedGVK
                    description: >-
                      Each is applied to the request's object and to what those before it made. What
                      the last makes is judged.
                  objectName:
                    type: string
                    description: >-
                      A glob of the generated object's name, which is that of its parent, `-` and its
                      kind in lower case.
                  objectSelector:
                    type: object
                    description: Matches the labels of the generated object.
                    properties:
                      matchLabels:
                        type: object
                        description: Labels that must all be present with these values.
                        additionalProperties:
                          type: string
                      matchExpressions:
                        type: array
                        items:
                          type: object
                          properties:
                            key:
                              description: The label's key.
                              type: string
                            operator:
                              description: "`In`, `NotIn`, `Exists` or `DoesNotExist`."
                              type: string
                              enum:
                              - In
                              - NotIn
                              - Exists
                              - DoesNotExist
                            values:
                              description: For `In` and `NotIn`.
                              type: array
                              items:
                                type: string
                          required:
                          - key
                          - operator
                        description: Requirements that must all hold.
                required:
                - templates
              message:
                type: string
                description: Added to every denial.
              severity:
                type: string
                enum:
                - critical
                - high
                - medium
                - low
                - info
                - null
                description: "How grave a violation is, in reports: `critical`, `high`, `medium`, `low` or `info`."
              category:
                type: string
                description: Groups its results in reports, such as `Pod Security`.
              limits:
                type: object
                description: What one evaluation may use.
                properties:
                  timeout:
                    type: string
                    description: >-
                      The policy's CPU time for one request, such as `250ms`. Default `1s`, at most
                      `30s`.
                  memory:
                    x-kubernetes-int-or-string: true
                    description: Its memory, such as `64Mi`. Default `128Mi`, at most `4Gi`.
              gate:
                type: string
                description: The policy loads only under `--feature-gates GATE=true`.
              lookups:
                type: array
                items:
                  type: object
                  properties:
                    apiVersion:
                      description: Such as `networking.k8s.io/v1`.
                      type: string
                    kind:
                      description: Such as `Ingress`.
                      type: string
                  required:
                  - apiVersion
                  - kind
                description: The kinds that it may get and list.
              capabilities:
                type: object
                description: What it may have the host ask. Default nothing.
                properties:
                  authorizer:
                    type: boolean
                    description: Whether it may check anyone's access, with SubjectAccessReviews.
                  dns:
                    type: boolean
                    description: >-
                      Whether it may look up hosts' addresses. Only Kubewarden's modules have that
                      call.
                  registries:
                    type: array
                    items:
                      type: string
                    description: >-
                      The hosts whose images' manifests and signatures it may read, such as
                      `*.corp.example.com`, or `*` for all.
                  pullSecrets:
                    type: boolean
                    description: >-
                      Whether the host logs in to those registries with the `imagePullSecrets` of the
                      request's object.
                  keySecrets:
                    type: array
                    items:
                      type: string
                    description: >-
                      The Secrets whose `cosign.pub` it may name as a key, each as `NAMESPACE/NAME`
                      with any `*`.
                  urls:
                    type: array
                    items:
                      type: string
                    description: >-
                      The URLs that it may call. One that ends in `*`, after its host, stands for all
                      that start with it.
                  detected:
                    type: boolean
                    description: >-
                      Whether a Kubewarden module also gets each capability that it is seen to call,
                      for any registry.
              exceptions:
                type: array
                items:
                  description: Requests that the policy passes over. Every list that is given must match.
                  type: object
                  properties:
                    namespaces:
                      description: Globs of namespaces.
                      type: array
                      items:
                        type: string
                    objects:
                      description: Globs of object names, each `NAME` or `KIND/NAME`.
                      type: array
                      items:
                        type: string
                    descendants:
                      description: >-
                        Whether `objects` also covers what Kubernetes' controllers make from those
                        workloads.
                      type: boolean
                    users:
                      description: Globs of user names.
                      type: array
                      items:
                        type: string
                    groups:
                      description: Globs of the user's groups.
                      type: array
                      items:
                        type: string
                    reason:
                      description: Why, for the log and the audit annotation.
                      type: string
                    expires:
                      description: "When it ends: an RFC 3339 time, or a date, which means its start in UTC."
                      type: string
                  required:
                  - reason
                description: Requests that it passes over.
              allowExceptions:
                type: object
                description: Where a PolicyException is honoured. Default nowhere.
                properties:
                  namespaces:
                    type: array
                    items:
                      type: string
                    description: Globs of the namespaces that may make one.
                  maxDuration:
                    type: string
                    description: The longest that one may last, such as `720h`. Default for ever.
                required:
                - namespaces
              audit:
                type: boolean
                description: With `false`, `tollgate audit` leaves it out.
              shadow:
                type: object
                description: A candidate that runs on the same requests after they are answered.
                properties:
                  module:
                    type: string
                    description: "Default: the policy's module."
                    pattern: ^(std:|oci://)
                  settings:
                    description: "Replace the policy's settings whole. Default: the policy's."
                    x-kubernetes-preserve-unknown-fields: true
            required:
            - module
            description: A module, its settings, and the requests that it judges.
          status:
            type: object
            properties:
              observedGeneration:
                type: integer
                format: int64
                description: The generation that this status is about.
              conditions:
                type: array
                items:
                  x-kubernetes-preserve-unknown-fields: true
                description: Ready is true once every replica enforces that generation.
              digest:
                type: string
                description: The digest of the module that is serving.
              error:
                type: string
                description: Why that generation does not load.
              lastGood:
                description: >-
                  The last spec that loaded, its module pinned by digest, for replicas that start
                  later.
                x-kubernetes-preserve-unknown-fields: true
              usage:
                type: object
                properties:
                  revision:
                    type: string
                    description: The revision that the counts are about.
                  since:
                    type: string
                    description: When counting began.
                  lastMatched:
                    type: string
                    description: About when it last matched a request.
                  matched:
                    type: integer
                    format: int64
                    description: All the requests that it matched.
                  denied:
                    type: integer
                    format: int64
                    description: Those that it denied, by its verdict or by a fault.
                  patched:
                    type: integer
                    format: int64
                    description: Those that it changed.
                  wouldDeny:
                    type: integer
                    format: int64
                    description: Those that it would have denied in mode enforce, by its verdict or by a fault.
                  wouldPatch:
                    type: integer
                    format: int64
                    description: Those that it would have changed in mode enforce.
                  excepted:
                    type: integer
                    format: int64
                    description: Those that an exception covered.
                  faults:
                    type: integer
                    format: int64
                    description: Those on which it failed to decide.
                  eventsDropped:
                    type: integer
                    format: int64
                    description: Those that should be in an Event, and are in none.
                required:
                - revision
                - since
                - lastMatched
                description: >-
                  What the revision that is serving has done, on all replicas. Absent until it
                  matches a request.
            description: What is being served for this Policy.
            default:
              observedGeneration: -1
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: namespacedpolicies.tollgate.dev
spec:
  group: tollgate.dev
  scope: Namespaced
  names:
    kind: NamespacedPolicy
    plural: namespacedpolicies
    singular: namespacedpolicy
    shortNames:
    - tgnp
  versions:
  - name: v1
    served: true
    storage: true
    subresources:
      status: {}
    additionalPrinterColumns:
    - name: Module
      type: string
      jsonPath: .spec.module
      priority: 0
    - name: Phase
      type: string
      jsonPath: .spec.phase
      priority: 0
    - name: Mode
      type: string
      jsonPath: .spec.mode
      priority: 0
    - name: Ready
      type: string
      jsonPath: .status.conditions[?(@.type=="Ready")].status
      priority: 0
    - name: Reason
      type: string
      jsonPath: .status.conditions[?(@.type=="Ready")].reason
      priority: 0
    - name: Age
      type: date
      jsonPath: .metadata.creationTimestamp
      priority: 0
    - name: Digest
      type: string
      jsonPath: .status.digest
      priority: 1
    - name: Error
      type: string
      jsonPath: .status.error
      priority: 1
    schema:
      openAPIV3Schema:
        type: object
        required:
        - spec
        properties:
          spec:
            type: object
            properties:
              module:
                type: string
                description: "`std:NAME`, a file relative to this one, or `oci://HOST/REPOSITORY:TAG`."
                pattern: ^(std:|oci://)
              settings:
                description: Given to the module, which may refuse them.
                x-kubernetes-preserve-unknown-fields: true
              phase:
                type: string
                enum:
                - validate
                - mutate
                - convert
                description: "`validate` (default), `mutate` or `convert`."
                default: validate
              path:
                type: string
                description: >-
                  Where it is served. Default `/<phase>/<name>`. Policies that share a path form
                  a chain.
              order:
                type: integer
                format: int32
                description: Its place in a chain, lowest first. Ties go by name. Default 0.
                default: 0
              member:
                type: string
                description: >-
                  Makes a validator decide nothing itself. Later policies of its chain find its
                  verdict at `request.members.NAME`.
              reinvocationPolicy:
                type: string
                enum:
                - IfNeeded
                - Never
                description: "Whether a mutator runs again after a later one changed the object: `IfNeeded` (default) or `Never`."
              mode:
                type: string
                enum:
                - enforce
                - warn
                - audit
                description: "`enforce` (default), `warn` or `audit`."
                default: enforce
              modes:
                type: array
                items:
                  type: object
                  properties:
                    namespaces:
                      description: Globs of the namespaces.
                      type: array
                      items:
                        type: string
                    namespaceSelector:
                      description: Matches the labels of the namespace. With `namespaces`, both must fit.
                      type: object
                      properties:
                        matchLabels:
                          description: Labels that must all be present with these values.
                          type: object
                          additionalProperties:
                            type: string
                        matchExpressions:
                          description: Requirements that must all hold.
                          type: array
                          items:
                            type: object
                            properties:
                              key:
                                description: The label's key.
                                type: string
                              operator:
                                description: "`In`, `NotIn`, `Exists` or `DoesNotExist`."
                                type: string
                                enum:
                                - In
                                - NotIn
                                - Exists
                                - DoesNotExist
                              values:
                                description: For `In` and `NotIn`.
                                type: array
                                items:
                                  type: string
                            required:
                            - key
                            - operator
                    mode:
                      description: "`enforce`, `warn` or `audit`."
                      type: string
                      enum:
                      - enforce
                      - warn
                      - audit
                  required:
                  - mode
                description: Other modes for some namespaces. The first entry that fits wins.
              failurePolicy:
                type: string
                enum:
                - Fail
                - Ignore
                - IgnoreOutage
                description: >-
                  Whether a fault denies (`Fail`, default) or allows with a warning (`Ignore`).
                  Under `IgnoreOutage` it denies, but a failed call to the server allows.
                default: Fail
              rules:
                type: array
                items:
                  type: object
                  properties:
                    apiGroups:
                      description: "API groups: `\"\"` is the core group and `*` is all."
                      type: array
                      items:
                        type: string
                    apiVersions:
                      description: The versions that the API server is to send. Default `*`.
                      type: array
                      items:
                        type: string
                      default:
                      - "*"
                    resources:
                      description: Plural names, such as `pods`, `pods/exec`, `*` or `*/*`.
                      type: array
                      items:
                        type: string
                    operations:
                      description: "`CREATE`, `UPDATE`, `DELETE`, `CONNECT` or `*`."
                      type: array
                      items:
                        type: string
                        enum:
                        - CREATE
                        - UPDATE
                        - DELETE
                        - CONNECT
                        - "*"
                    scope:
                      description: "`Namespaced`, `Cluster` or `*` (default)."
                      type: string
                      enum:
                      - Cluster
                      - Namespaced
                      - "*"
                      default: "*"
                  required:
                  - apiGroups
                  - resources
                  - operations
                description: "As in a webhook configuration. Default: the module's, else everything sent."
              objectSelector:
                type: object
                description: Matches the labels of the new object or the old one.
                properties:
                  matchLabels:
                    type: object
                    description: Labels that must all be present with these values.
                    additionalProperties:
                      type: string
                  matchExpressions:
                    type: array
                    items:
                      type: object
                      properties:
                        key:
                          description: The label's key.
                          type: string
                        operator:
                          description: "`In`, `NotIn`, `Exists` or `DoesNotExist`."
                          type: string
                          enum:
                          - In
                          - NotIn
                          - Exists
                          - DoesNotExist
                        values:
                          description: For `In` and `NotIn`.
                          type: array
                          items:
                            type: string
                      required:
                      - key
                      - operator
                    description: Requirements that must all hold.
              namespaceSelector:
                type: object
                description: Matches the labels of the object's namespace. A chain must share it.
                properties:
                  matchLabels:
                    type: object
                    description: Labels that must all be present with these values.
                    additionalProperties:
                      type: string
                  matchExpressions:
                    type: array
                    items:
                      type: object
                      properties:
                        key:
                          description: The label's key.
                          type: string
                        operator:
                          description: "`In`, `NotIn`, `Exists` or `DoesNotExist`."
                          type: string
                          enum:
                          - In
                          - NotIn
                          - Exists
                          - DoesNotExist
                        values:
                          description: For `In` and `NotIn`.
                          type: array
                          items:
                            type: string
                      required:
                      - key
                      - operator
                    description: Requirements that must all hold.
              namespaces:
                type: array
                items:
                  type: string
                description: >-
                  Globs of the namespaces to judge. Default all. Cluster-scoped objects are
                  always judged.
              excludeNamespaces:
                type: array
                items:
                  type: string
                description: Globs of the namespaces to leave alone.
              tenant:
                type: string
                description: >-
                  The namespace whose users wrote it. It is sent, and may look up, only what a
                  NamespacedPolicy there would.
              matchConditions:
                type: array
                items:
                  type: object
                  properties:
                    name:
                      description: Unique in the list.
                      type: string
                    expression:
                      description: >-
                        CEL that gives a bool, from `object`, `oldObject`, `request`, `pod` or
                        `authorizer`.
                      type: string
                  required:
                  - name
                  - expression
                description: >-
                  CEL conditions, for any module. One that is false skips the policy; an error is
                  a fault.
              expansion:
                type: object
                description: >-
                  Shows a validator what a workload would create, in place of the workload that
                  it matches.
                properties:
                  templates:
                    type: array
                    items:
                      type: object
                      properties:
                        name:
                          description: Each violation starts with `[Implied by NAME]`.
                          type: string
                        applyTo:
                          description: The kinds that it expands.
                          type: array
                          items:
                            type: object
                            properties:
                              groups:
                                description: With no wildcard. The core group is `""`.
                                type: array
                                items:
                                  type: string
                              versions:
                                description: With no wildcard.
                                type: array
                                items:
                                  type: string
                              kinds:
                                description: With no wildcard.
                                type: array
                                items:
                                  type: string
                            required:
                            - groups
                            - versions
                            - kinds
                        templateSource:
                          description: The field that holds the object, such as `spec.template`.
                          type: string
                        generatedGVK:
                          description: The kind of that object.
                          type: object
                          properties:
                            group:
                              description: Default the core group.
                              type: string
                              default: ""
                            version:
                              description: Such as `v1`.
                              type: string
                            kind:
                              description: Such as `Pod`.
                              type: string
                          required:
                          - version
                          - kind
                        mutators:
                          description: They run on that object in this order, until it stays the same.
                          type: array
                          items:
                            type: object
                            properties:
                              name:
                                description: For messages.
                                type: string
                              settings:
                                description: As for `std:assign` or `std:assign-external`.
                                x-kubernetes-preserve-unknown-fields: true
                              objectName:
                                description: A glob of the generated object's name.
                                type: string
                              scope:
                                description: Whether the object must be in a namespace, or in none.
                                type: string
                                enum:
                                - Cluster
                                - Namespaced
                                - "*"
                                - null
                              objectSelector:
                                description: Matches the labels of the generated object.
                                type: object
                                properties:
                                  matchLabels:
                                    description: Labels that must all be present with these values.
                                    type: object
                                    additionalProperties:
                                      type: string
                                  matchExpressions:
                                    description: Requirements that must all hold.
                                    type: array
                                    items:
                                      type: object
                                      properties:
                                        key:
                                          description: The label's key.
                                          type: string
                                        operator:
                                          description: "`In`, `NotIn`, `Exists` or `DoesNotExist`."
                                          type: string
                                          enum:
                                          - In
                                          - NotIn
                                          - Exists
                                          - DoesNotExist
                                        values:
                                          description: For `In` and `NotIn`.
                                          type: array
                                          items:
                                            type: string
                                      required:
                                      - key
                                      - operator
                              namespaceSelector:
                                description: Matches the labels of its namespace.
                                type: object
                                properties:
                                  matchLabels:
                                    description: Labels that must all be present with these values.
                                    type: object
                                    additionalProperties:
                                      type: string
                                  matchExpressions:
                                    description: Requirements that must all hold.
                                    type: array
                                    items:
                                      type: object
                                      properties:
                                        key:
                                          description: The label's key.
                                          type: string
                                        operator:
                                          description: "`In`, `NotIn`, `Exists` or `DoesNotExist`."
                                          type: string
                                          enum:
                                          - In
                                          - NotIn
                                          - Exists
                                          - DoesNotExist
                                        values:
                                          description: For `In` and `NotIn`.
                                          type: array
                                          items:
                                            type: string
                                      required:
                                      - key
                                      - operator
                              namespaces:
                                description: Globs of the namespaces in which it runs. Default all.
                                type: array
                                items:
                                  type: string
                              excludeNamespaces:
                                description: Globs of the namespaces in which it does not.
                                type: array
                                items:
                                  type: string
                            required:
                            - name
                            - settings
                      required:
                      - name
                      - applyTo
                      - templateSource
                      - generatedGVK
                    description: >-
                      Each is applied to the request's object and to what those before it made. What
                      the last makes is judged.
                  objectName:
                    type: string
                    description: >-
                      A glob of the generated object's name, which is that of its parent, `-` and its
                      kind in lower case.
                  objectSelector:
                    type: object
                    description: Matches the labels of the generated object.
                    properties:
                      matchLabels:
                        type: object
                        description: Labels that must all be present with these values.
                        additionalProperties:
                          type: string
                      matchExpressions:
                        type: array
                        items:
                          type: object
                          properties:
                            key:
                              description: The label's key.
                              type: string
                            operator:
                              description: "`In`, `NotIn`, `Exists` or `DoesNotExist`."
                              type: string
                              enum:
                              - In
                              - NotIn
                              - Exists
                              - DoesNotExist
                            values:
                              description: For `In` and `NotIn`.
                              type: array
                              items:
                                type: string
                          required:
                          - key
                          - operator
                        description: Requirements that must all hold.
                required:
                - templates
              message:
                type: string
                description: Added to every denial.
              severity:
                type: string
                enum:
                - critical
                - high
                - medium
                - low
                - info
                - null
                description: "How grave a violation is, in reports: `critical`, `high`, `medium`, `low` or `info`."
              category:
                type: string
                description: Groups its results in reports, such as `Pod Security`.
              limits:
                type: object
                description: What one evaluation may use.
                properties:
                  timeout:
                    type: string
                    description: >-
                      The policy's CPU time for one request, such as `250ms`. Default `1s`, at most
                      `30s`.
                  memory:
                    x-kubernetes-int-or-string: true
                    description: Its memory, such as `64Mi`. Default `128Mi`, at most `4Gi`.
              gate:
                type: string
                description: The policy loads only under `--feature-gates GATE=true`.
              lookups:
                type: array
                items:
                  type: object
                  properties:
                    apiVersion:
                      description: Such as `networking.k8s.io/v1`.
                      type: string
                    kind:
                      description: Such as `Ingress`.
                      type: string
                  required:
                  - apiVersion
                  - kind
                description: The kinds that it may get and list.
              capabilities:
                type: object
                description: What it may have the host ask. Default nothing.
                properties:
                  authorizer:
                    type: boolean
                    description: Whether it may check anyone's access, with SubjectAccessReviews.
                  dns:
                    type: boolean
                    description: >-
                      Whether it may look up hosts' addresses. Only Kubewarden's modules have that
                      call.
                  registries:
                    type: array
                    items:
                      type: string
                    description: >-
                      The hosts whose images' manifests and signatures it may read, such as
                      `*.corp.example.com`, or `*` for all.
                  pullSecrets:
                    type: boolean
                    description: >-
                      Whether the host logs in to those registries with the `imagePullSecrets` of the
                      request's object.
                  keySecrets:
                    type: array
                    items:
                      type: string
                    description: >-
                      The Secrets whose `cosign.pub` it may name as a key, each as `NAMESPACE/NAME`
                      with any `*`.
                  urls:
                    type: array
                    items:
                      type: string
                    description: >-
                      The URLs that it may call. One that ends in `*`, after its host, stands for all
                      that start with it.
                  detected:
                    type: boolean
                    description: >-
                      Whether a Kubewarden module also gets each capability that it is seen to call,
                      for any registry.
              exceptions:
                type: array
                items:
                  description: Requests that the policy passes over. Every list that is given must match.
                  type: object
                  properties:
                    namespaces:
                      description: Globs of namespaces.
                      type: array
                      items:
                        type: string
                    objects:
                      description: Globs of object names, each `NAME` or `KIND/NAME`.
                      type: array
                      items:
                        type: string
                    descendants:
                      description: >-
                        Whether `objects` also covers what Kubernetes' controllers make from those
                        workloads.
                      type: boolean
                    users:
                      description: Globs of user names.
                      type: array
                      items:
                        type: string
                    groups:
                      description: Globs of the user's groups.
                      type: array
                      items:
                        type: string
                    reason:
                      description: Why, for the log and the audit annotation.
                      type: string
                    expires:
                      description: "When it ends: an RFC 3339 time, or a date, which means its start in UTC."
                      type: string
                  required:
                  - reason
                description: Requests that it passes over.
              allowExceptions:
                type: object
                description: Where a PolicyException is honoured. Default nowhere.
                properties:
                  namespaces:
                    type: array
                    items:
                      type: string
                    description: Globs of the namespaces that may make one.
                  maxDuration:
                    type: string
                    description: The longest that one may last, such as `720h`. Default for ever.
                required:
                - namespaces
              audit:
                type: boolean
                description: With `false`, `tollgate audit` leaves it out.
              shadow:
                type: object
                description: A candidate that runs on the same requests after they are answered.
                properties:
                  module:
                    type: string
                    description: "Default: the policy's module."
                    pattern: ^(std:|oci://)
                  settings:
                    description: "Replace the policy's settings whole. Default: the policy's."
                    x-kubernetes-preserve-unknown-fields: true
            required:
            - module
            description: A module, its settings, and the requests that it judges.
          status:
            type: object
            properties:
              observedGeneration:
                type: integer
                format: int64
                description: The generation that this status is about.
              conditions:
                type: array
                items:
                  x-kubernetes-preserve-unknown-fields: true
                description: Ready is true once every replica enforces that generation.
              digest:
                type: string
                description: The digest of the module that is serving.
              error:
                type: string
                description: Why that generation does not load.
              lastGood:
                description: >-
                  The last spec that loaded, its module pinned by digest, for replicas that start
                  later.
                x-kubernetes-preserve-unknown-fields: true
              usage:
                type: object
                properties:
                  revision:
                    type: string
                    description: The revision that the counts are about.
                  since:
                    type: string
                    description: When counting began.
                  lastMatched:
                    type: string
                    description: About when it last matched a request.
                  matched:
                    type: integer
                    format: int64
                    description: All the requests that it matched.
                  denied:
                    type: integer
                    format: int64
                    description: Those that it denied, by its verdict or by a fault.
                  patched:
                    type: integer
                    format: int64
                    description: Those that it changed.
                  wouldDeny:
                    type: integer
                    format: int64
                    description: Those that it would have denied in mode enforce, by its verdict or by a fault.
                  wouldPatch:
                    type: integer
                    format: int64
                    description: Those that it would have changed in mode enforce.
                  excepted:
                    type: integer
                    format: int64
                    description: Those that an exception covered.
                  faults:
                    type: integer
                    format: int64
                    description: Those on which it failed to decide.
                  eventsDropped:
                    type: integer
                    format: int64
                    description: Those that should be in an Event, and are in none.
                required:
                - revision
                - since
                - lastMatched
                description: >-
                  What the revision that is serving has done, on all replicas. Absent until it
                  matches a request.
            description: What is being served for this Policy.
            default:
              observedGeneration: -1
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: policyexceptions.tollgate.dev
spec:
  group: tollgate.dev
  scope: Namespaced
  names:
    kind: PolicyException
    plural: policyexceptions
    singular: policyexception
    shortNames:
    - tgex
  versions:
  - name: v1
    served: true
    storage: true
    subresources:
      status: {}
    additionalPrinterColumns:
    - name: Policies
      type: string
      jsonPath: .spec.policies
      priority: 0
    - name: Expires
      type: string
      jsonPath: .spec.expires
      priority: 0
    - name: Ready
      type: string
      jsonPath: .status.conditions[?(@.type=="Ready")].status
      priority: 0
    - name: Reason
      type: string
      jsonPath: .status.conditions[?(@.type=="Ready")].reason
      priority: 0
    - name: Age
      type: date
      jsonPath: .metadata.creationTimestamp
      priority: 0
    schema:
      openAPIV3Schema:
        type: object
        required:
        - spec
        properties:
          spec:
            type: object
            properties:
              policies:
                type: array
                items:
                  type: string
                description: The names of the policies.
              namespaces:
                type: array
                items:
                  type: string
                description: Globs of namespaces.
              objects:
                type: array
                items:
                  type: string
                description: Globs of object names, each `NAME` or `KIND/NAME`.
              descendants:
                type: boolean
                description: >-
                  Whether `objects` also covers what Kubernetes' controllers make from those
                  workloads.
              users:
                type: array
                items:
                  type: string
                description: Globs of user names.
              groups:
                type: array
                items:
                  type: string
                description: Globs of the user's groups.
              reason:
                type: string
                description: Why, for the log and the audit annotation.
              expires:
                type: string
                description: "When it ends: an RFC 3339 time, or a date, which means its start in UTC."
            required:
            - policies
            - reason
            description: Requests in this namespace that some policies pass over, if they allow that.
          status:
            type: object
            properties:
              observedGeneration:
                type: integer
                format: int64
                description: The generation that this status is about.
              conditions:
                type: array
                items:
                  x-kubernetes-preserve-unknown-fields: true
                description: Ready is true while every policy that it names honours it.
              usage:
                type: object
                properties:
                  since:
                    type: string
                    description: When counting began.
                  lastUsed:
                    type: string
                    description: About when it last covered a request.
                  uses:
                    type: integer
                    format: int64
                    description: How many times a policy has passed over a request because of it.
                required:
                - since
                - lastUsed
                - uses
                description: How much it has been used, on all replicas. Absent until it covers a request.
            description: Whether this PolicyException counts.
            default:
              observedGeneration: -1
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: policyoverlays.tollgate.dev
spec:
  group: tollgate.dev
  scope: Cluster
  names:
    kind: PolicyOverlay
    plural: policyoverlays
    singular: policyoverlay
    shortNames:
    - tgo
  versions:
  - name: v1
    served: true
    storage: true
    subresources:
      status: {}
    additionalPrinterColumns:
    - name: Policies
      type: string
      jsonPath: .spec.policies
      priority: 0
    - name: Mode
      type: string
      jsonPath: .spec.mode
      priority: 0
    - name: Ready
      type: string
      jsonPath: .status.conditions[?(@.type=="Ready")].status
      priority: 0
    - name: Reason
      type: string
      jsonPath: .status.conditions[?(@.type=="Ready")].reason
      priority: 0
    - name: Age
      type: date
      jsonPath: .metadata.creationTimestamp
      priority: 0
    schema:
      openAPIV3Schema:
        type: object
        required:
        - spec
        properties:
          spec:
            type: object
            properties:
              policies:
                type: array
                items:
                  type: string
                description: Globs of the policies' names. One that names no policy is an error.
              mode:
                type: string
                enum:
                - enforce
                - warn
                - audit
                - null
                description: Replaces their `mode`.
              modes:
                type: array
                items:
                  type: object
                  properties:
                    namespaces:
                      description: Globs of the namespaces.
                      type: array
                      items:
                        type: string
                    namespaceSelector:
                      description: Matches the labels of the namespace. With `namespaces`, both must fit.
                      type: object
                      properties:
                        matchLabels:
                          description: Labels that must all be present with these values.
                          type: object
                          additionalProperties:
                            type: string
                        matchExpressions:
                          description: Requirements that must all hold.
                          type: array
                          items:
                            type: object
                            properties:
                              key:
                                description: The label's key.
                                type: string
                              operator:
                                description: "`In`, `NotIn`, `Exists` or `DoesNotExist`."
                                type: string
                                enum:
                                - In
                                - NotIn
                                - Exists
                                - DoesNotExist
                              values:
                                description: For `In` and `NotIn`.
                                type: array
                                items:
                                  type: string
                            required:
                            - key
                            - operator
                    mode:
                      description: "`enforce`, `warn` or `audit`."
                      type: string
                      enum:
                      - enforce
                      - warn
                      - audit
                  required:
                  - mode
                description: Replaces their `modes`. An empty list removes them.
              enabled:
                type: boolean
                description: Turns them off, or on whatever their feature gates say.
              settings:
                description: A JSON merge patch of their settings.
                x-kubernetes-preserve-unknown-fields: true
              exceptions:
                type: array
                items:
                  description: Requests that the policy passes over. Every list that is given must match.
                  type: object
                  properties:
                    namespaces:
                      description: Globs of namespaces.
                      type: array
                      items:
                        type: string
                    objects:
                      description: Globs of object names, each `NAME` or `KIND/NAME`.
                      type: array
                      items:
                        type: string
                    descendants:
                      description: >-
                        Whether `objects` also covers what Kubernetes' controllers make from those
                        workloads.
                      type: boolean
                    users:
                      description: Globs of user names.
                      type: array
                      items:
                        type: string
                    groups:
                      description: Globs of the user's groups.
                      type: array
                      items:
                        type: string
                    reason:
                      description: Why, for the log and the audit annotation.
                      type: string
                    expires:
                      description: "When it ends: an RFC 3339 time, or a date, which means its start in UTC."
                      type: string
                  required:
                  - reason
                description: Added to their exceptions.
            required:
            - policies
            description: Changes to policies that are defined elsewhere.
          status:
            type: object
            properties:
              observedGeneration:
                type: integer
                format: int64
                description: The generation that this status is about.
              conditions:
                type: array
                items:
                  x-kubernetes-preserve-unknown-fields: true
                description: Ready is true once every replica serves its policies as that generation says.
              lastGood:
                type: string
                description: >-
                  The last spec under which its policies loaded, as JSON, for replicas that start
                  later.
            description: Whether this PolicyOverlay is in force.
            default:
              observedGeneration: -1
