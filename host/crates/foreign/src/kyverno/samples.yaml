# For tests.rs. No field has its default value, so that dropping one shows.
apiVersion: kyverno.io/v1
kind: ClusterPolicy
metadata: {name: classic}
spec:
  applyRules: One
  background: false
  emitWarning: true
  validationFailureAction: Enforce
  validationFailureActionOverrides:
    - {action: Audit, namespaces: [a], namespaceSelector: {matchLabels: {a: b}}}
  webhookConfiguration:
    failurePolicy: Ignore
    matchConditions: [{name: a, expression: "true"}]
    timeoutSeconds: 5
  webhookTimeoutSeconds: 5
  schemaValidation: false
  generateExisting: true
  mutateExistingOnPolicyUpdate: true
  useServerSideApply: true
  rules:
    - {name: r, match: {any: [{resources: {kinds: [Pod]}}]}, validate: {deny: {}}}
---
apiVersion: policies.kyverno.io/v1
kind: ValidatingPolicy
metadata: {name: validating}
spec:
  matchConstraints:
    resourceRules: [{apiGroups: [""], apiVersions: [v1], resources: [pods], operations: [CREATE]}]
  matchConditions: [{name: a, expression: "true"}]
  variables: [{name: a, expression: "1"}]
  validations: [{expression: "false", message: a, messageExpression: "'a'", reason: Invalid}]
  auditAnnotations: [{key: a, valueExpression: "'a'"}]
  validationActions: [Warn]
  failurePolicy: Ignore
  evaluation: {background: {enabled: false}}
  autogen: {podControllers: {controllers: [jobs]}, validatingAdmissionPolicy: {enabled: true}}
  webhookConfiguration: {timeoutSeconds: 5}
---
apiVersion: policies.kyverno.io/v1
kind: MutatingPolicy
metadata: {name: mutating}
spec:
  matchConstraints:
    matchPolicy: Exact
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], resources: [secrets], operations: [CREATE], resourceNames: [a], scope: Namespaced}
    excludeResourceRules: [{apiGroups: [""], resources: [secrets], operations: [UPDATE]}]
    namespaceSelector: {matchLabels: {a: b}}
    objectSelector: {matchExpressions: [{key: a, operator: In, values: [b]}]}
  mutations:
    - {patchType: JSONPatch, jsonPatch: {expression: "[]"}}
    - {patchType: ApplyConfiguration, applyConfiguration: {expression: "Object{}"}}
  reinvocationPolicy: IfNeeded
---
apiVersion: kyverno.io/v2
kind: PolicyException
metadata: {name: classic}
spec:
  background: false
  exceptions: [{policyName: classic, ruleNames: [r]}]
  match: {any: [{resources: {names: [a]}, subjects: [{kind: User, name: a}]}]}
  conditions: {any: [{key: a, operator: Equals, value: a}]}
  podSecurity: [{controlName: Capabilities, images: [a], restrictedField: a, values: [a]}]
---
apiVersion: policies.kyverno.io/v1
kind: PolicyException
metadata: {name: modern}
spec:
  policyRefs: [{name: validating, kind: ValidatingPolicy}]
  matchConditions: [{name: a, expression: "true"}]
  images: [a]
  allowedValues: [a]
  expiresAt: "2030-01-01T00:00:00Z"
  reportResult: pass
---
apiVersion: policies.kyverno.io/v1
kind: ImageValidatingPolicy
metadata: {name: images}
spec:
  matchConstraints:
    resourceRules: [{apiGroups: [""], apiVersions: [v1], resources: [pods], operations: [CREATE]}]
  matchImageReferences: [{glob: "*"}]
  images: [{name: a, expression: "[]"}]
  attestors:
    - {name: a, cosign: {key: {data: a}, source: {repository: a}, ctlog: {insecureIgnoreTlog: true}}}
    - {name: b, cosign: {keyless: {identities: [{issuer: a, subject: a}]}, trustedRoot: {value: a}}}
  attestations: [{name: a, intoto: {type: a}}]
  validationConfigurations: {required: false}
  validations: [{expression: "false"}]
