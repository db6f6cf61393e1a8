# Rules that together have every field, each with requests on which every one of its fields matters.
# A request is a merge patch of the one in main.rs.
- rule:
    name: matching
    skipBackgroundRequests: false
    reportProperties: {a: b}
    match:
      all:
        - resources:
            kinds: [Pod]
            operations: [CREATE]
            name: w*
            names: ["*b"]
            namespaces: [shop*]
            annotations: {owner: s*}
            selector:
              matchLabels: {app: web}
              matchExpressions: [{key: tier, operator: In, values: [front]}]
            namespaceSelector: {matchLabels: {stage: live}}
        - subjects: [{kind: ServiceAccount, name: robot, namespace: shop, apiGroup: ""}]
          roles: ["shop:editor"]
          clusterRoles: [view]
    exclude: {any: [{resources: {names: [wab]}}]}
    validate: {message: matched, deny: {}}
  requests:
    - {}
    - {kind: {kind: Service}}
    - {operation: DELETE}
    - {object: {metadata: {name: deb}}}
    - {object: {metadata: {name: wet}}}
    - {object: {metadata: {name: wab}}}
    - {namespace: bank}
    - {namespace: shop-test}
    - {object: {metadata: {annotations: {owner: bank}}}}
    - {object: {metadata: {labels: {app: db}}}}
    - {object: {metadata: {labels: {tier: back}}}}
    - {userInfo: {username: alice}}
    - {userInfo: {groups: [editors]}}
    - {userInfo: {groups: [viewers]}}

- rule:
    name: actions
    match: {resources: {kinds: [Pod]}}
    validate:
      failureAction: Audit
      failureActionOverrides:
        - {action: Enforce, namespaces: [shop*], namespaceSelector: {matchLabels: {stage: live}}}
      allowExistingViolations: false
      pattern: {metadata: {name: db}}
  action: Enforce
  requests:
    - {}
    - {namespace: bank}
    - {namespace: shop-test}
    - {object: {metadata: {name: db}}}
    - {operation: UPDATE, oldObject: {kind: Pod, metadata: {name: web}}}

- rule:
    name: context
    match: {resources: {kinds: [Pod]}}
    context:
      - {name: map, configMap: {name: limits, namespace: shop}}
      - {name: given, variable: {value: {a: 1}, jmesPath: a}}
      - {name: fallback, variable: {jmesPath: request.object.metadata.labels.tier, default: none}}
      - {name: listed, apiCall: {urlPath: /api/v1/namespaces/shop/configmaps, jmesPath: length(items)}}
      - {name: absent, apiCall: {urlPath: /api/v1/namespaces/shop/configmaps/none, default: 0}}
    preconditions:
      any: [{key: "{{ request.operation }}", operator: Equals, value: CREATE}]
      all: [{key: "{{ request.namespace }}", operator: AnyIn, value: [shop]}]
    validate:
      message: "{{ map.data }} {{ given }} {{ fallback }} {{ listed }} {{ absent }}"
      deny: {conditions: [{key: "{{ request.object.metadata.name }}", operator: Equals, value: web, message: more}]}
  requests:
    - {}
    - {operation: CONNECT}
    - {namespace: bank}
    - {object: {metadata: {name: db}}}
    - {object: {metadata: {labels: {tier: null}}}}

- rule:
    name: loops
    match: {resources: {kinds: [Pod]}}
    validate:
      foreach:
        - list: request.object.spec.containers
          elementScope: false
          context: [{name: own, variable: {jmesPath: element.name}}]
          preconditions: {all: [{key: "{{ own }}", operator: Equals, value: b}]}
          foreach:
            - {list: "[element.image]", anyPattern: [{metadata: {name: "{{ own }}"}}]}
            - {list: "[element]", pattern: {image: "app:2"}}
            - {list: "[element]", deny: {conditions: {all: [{key: "{{ request.namespace }}", operator: Equals, value: bank}]}}}
  requests:
    - {}
    - {object: {metadata: {name: b}}}
    - {object: {metadata: {name: b}}, namespace: bank}
    - {object: {metadata: {name: b}, spec: {containers: [{name: b, image: other}]}}}

- rule:
    name: standards
    match: {resources: {kinds: [Pod]}}
    validate:
      podSecurity:
        level: baseline
        version: v1.29
        exclude:
          - controlName: Capabilities
            images: ["app:*"]
            restrictedField: spec.containers[*].securityContext.capabilities.add
            values: [NET_RAW]
  requests:
    - object: {spec: {containers: [{name: a, image: "app:1", securityContext: {capabilities: {add: [NET_RAW]}}}]}}
    - object: {spec: {containers: [{name: a, image: "app:1", securityContext: {capabilities: {add: [SYS_TIME]}}}]}}
    - object: {spec: {initContainers: [{name: i, image: "app:1", securityContext: {capabilities: {add: [NET_RAW]}}}]}}

- rule:
    name: cel
    match: {resources: {kinds: [Pod]}}
    celPreconditions: [{name: in-shop, expression: "request.namespace == 'shop'"}]
    validate:
      message: of the rule
      cel:
        generate: true
        paramKind: {apiVersion: v1, kind: ConfigMap}
        paramRef: {name: limits, namespace: shop, parameterNotFoundAction: Deny}
        variables: [{name: own, expression: object.metadata.name}]
        auditAnnotations: [{key: seen, valueExpression: "params.data.most"}]
        expressions:
          - {expression: "variables.own != 'a'"}
          - {expression: "variables.own != 'b'", message: of its own, reason: Invalid}
          - {expression: "variables.own != 'c'", messageExpression: "'made'"}

- rule:
    name: cel-verdicts
    match: {resources: {kinds: [Pod]}}
    validate:
      message: of the rule
      cel:
        variables: [{name: own, expression: object.metadata.name}]
        auditAnnotations: [{key: seen, valueExpression: variables.own}]
        expressions:
          - {expression: "variables.own != 'a'"}
          - {expression: "variables.own != 'b'", message: of its own}
          - {expression: "variables.own != 'c'", messageExpression: "'made'"}
  requests:
    - {object: {metadata: {name: a}}}
    - {object: {metadata: {name: b}}}
    - {object: {metadata: {name: c}}}

- rule:
    name: extractors
    match: {resources: {kinds: [Pod]}}
    imageExtractors:
      Pod: [{path: /spec/containers/*, value: image, key: name, name: own, jmesPath: "replace_all(@, 'app', 'web')"}]
    validate: {message: "{{ images }}", deny: {}}
  requests: [{}]

- rule:
    name: mutations
    match: {resources: {kinds: [Pod]}}
    mutate:
      mutateExistingOnPolicyUpdate: false
      foreach:
        - list: request.object.spec.containers
          order: Descending
          context: [{name: own, variable: {jmesPath: element.name}}]
          preconditions: {all: [{key: "{{ request.namespace }}", operator: Equals, value: shop}]}
          patchesJson6902: "[{op: add, path: /spec/names/-, value: '{{ own }}'}]"
        - list: request.object.spec.containers
          foreach: [{list: "[element.name]", patchStrategicMerge: {spec: {hostname: "{{ element }}"}}}]
  # The last one errs, and so shows the rule's name.
  requests: [{}, {namespace: bank}, {object: {spec: {containers: null}}}]

- rule:
    name: reaching-out
    match: {resources: {kinds: [Pod]}}
    context:
      - name: image
        imageRegistry: {reference: "app:1", jmesPath: manifest, imageRegistryCredentials: {secrets: [a]}}
      - name: access
        apiCall:
          method: POST
          urlPath: /apis/authorization.k8s.io/v1/subjectaccessreviews
          data: [{key: spec, value: {user: a}}]
    verifyImages:
      - type: Cosign
        cosignOCI11: true
        image: a.example/*
        imageReferences: [b.example/*]
        skipImageReferences: [b.example/free]
        repository: c.example/signatures
        annotations: {a: b}
        failureAction: Audit
        mutateDigest: false
        verifyDigest: false
        required: false
        useCache: false
        imageRegistryCredentials: {allowInsecureRegistry: true, providers: [github]}
        attestors:
          - count: 1
            entries:
              - keys: {publicKeys: KEY, rekor: {ignoreTlog: true, url: "https://log.example"}, ctlog: {ignoreSCT: true}}
                annotations: {c: d}
              - attestor:
                  entries:
                    - keyless: {issuer: a, issuerRegExp: b, subject: c, subjectRegExp: d, additionalExtensions: {e: f}}
        attestations:
          - type: https://example.com/scan
            attestors: [{entries: [{keys: {publicKeys: KEY}}]}]
            conditions: [{all: [{key: "{{ clean }}", operator: Equals, value: true}]}]
