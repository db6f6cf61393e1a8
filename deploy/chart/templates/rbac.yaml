{{- $name := include "tollgate.fullname" . }}
{{- $clusterName := include "tollgate.clusterName" . }}
apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "tollgate.metadata" (list . "") | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  {{- include "tollgate.metadata" (list . "") | nindent 2 }}
rules:
  - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [get, list, watch, create, update, delete]}
  - {apiGroups: [discovery.k8s.io], resources: [endpointslices], verbs: [list, watch]}
  - {apiGroups: [""], resources: [services], resourceNames: [{{ $name }}], verbs: [get]}
  - {apiGroups: [""], resources: [events], verbs: [create]}
  {{- if eq .Values.readiness "leader-only" }}
  - {apiGroups: [""], resources: [pods], verbs: [list, watch, patch]}
  {{- end }}
  {{- if eq .Values.certificates.source "own" }}
  - apiGroups: [""]
    resources: [secrets]
    resourceNames: [{{ $name }}-ca, {{ include "tollgate.secretName" . }}]
    verbs: [get, list, watch, update]
  {{- /* RBAC cannot limit a create by name. */}}
  - {apiGroups: [""], resources: [secrets], verbs: [create]}
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  {{- include "tollgate.metadata" (list . "") | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: {{ $name }}}
subjects:
  - {kind: ServiceAccount, name: {{ $name }}, namespace: {{ .Release.Namespace | quote }}}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  {{- include "tollgate.clusterMetadata" (list . "") | nindent 2 }}
rules:
  - apiGroups: [admissionregistration.k8s.io]
    resources: [validatingwebhookconfigurations, mutatingwebhookconfigurations]
    verbs: [list, watch{{ if .Values.webhooks.register }}, create{{ end }}]
  - apiGroups: [admissionregistration.k8s.io]
    resources: [validatingwebhookconfigurations, mutatingwebhookconfigurations]
    {{- if not .Values.rbac.injectIntoOthers }}
    resourceNames: [{{ $clusterName }}]
    {{- end }}
    verbs: [get, update]
  - apiGroups: [apiextensions.k8s.io]
    resources: [customresourcedefinitions]
    verbs: [get, list, watch{{ if .Values.rbac.injectIntoOthers }}, update{{ end }}]
  - {apiGroups: [""], resources: [namespaces], verbs: [get, list, watch]}
  {{- if .Values.rbac.authorizer }}
  - {apiGroups: [authorization.k8s.io], resources: [subjectaccessreviews], verbs: [create]}
  {{- end }}
  {{- if .Values.watchCluster }}
  - {apiGroups: [tollgate.dev], resources: [policies], verbs: [list, watch]}
  - {apiGroups: [tollgate.dev], resources: [policies/status], verbs: [update]}
  {{- end }}
  {{- if include "tollgate.hasTeams" . }}
  - {apiGroups: [tollgate.dev], resources: [namespacedpolicies, policyexceptions], verbs: [list, watch]}
  - {apiGroups: [tollgate.dev], resources: [namespacedpolicies/status, policyexceptions/status], verbs: [update]}
  {{- end }}
  {{- include "tollgate.ownerRules" . | nindent 2 }}
  {{- range .Values.rbac.lookups }}
  - {{ merge (dict "verbs" (list "list" "watch")) . | toJson }}
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  {{- include "tollgate.clusterMetadata" (list . "") | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: {{ $clusterName }}}
subjects:
  - {kind: ServiceAccount, name: {{ $name }}, namespace: {{ .Release.Namespace | quote }}}
