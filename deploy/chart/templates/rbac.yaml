{{- $name := include "tollgate.fullname" . }}
{{- $clusterName := include "tollgate.clusterName" . }}
{{- $secrets := list }}
{{- if eq .Values.certificates.source "own" }}
{{- $secrets = list (printf "%s-ca" $name) (include "tollgate.secretName" .) }}
{{- end }}
{{- if .Values.webhooks.register }}
{{- $secrets = append $secrets (printf "%s-token" $name) }}
{{- end }}
{{- /* The leader creates by an apply, which RBAC can limit by name. That takes create and patch. */}}
{{ include "tollgate.account" (list . "") }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  {{- include "tollgate.metadata" (list . "") | nindent 2 }}
rules:
  - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [get, list, watch, create, update, delete]}
  - {apiGroups: [discovery.k8s.io], resources: [endpointslices], verbs: [list, watch]}
  {{- if .Values.webhooks.register }}
  - {apiGroups: [""], resources: [services], resourceNames: [{{ $name }}], verbs: [get]}
  {{- end }}
  - {apiGroups: [""], resources: [events], verbs: [create]}
  {{- if eq .Values.readiness "leader-only" }}
  - {apiGroups: [""], resources: [pods], verbs: [list, watch, patch]}
  {{- end }}
  {{- if include "tollgate.follows" . }}
  {{- /* They hold the last good version of each followed resource. */}}
  - {apiGroups: [apps], resources: [controllerrevisions], verbs: [list, watch, create, delete]}
  {{- end }}
  {{- with $secrets }}
  - {apiGroups: [""], resources: [secrets], resourceNames: {{ toJson . }}, verbs: [get, list, watch, create, patch, update]}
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
  {{- /* To find what is annotated tollgate.dev/inject, and to say so if it may not be written. */}}
  - apiGroups: [admissionregistration.k8s.io]
    resources: [validatingwebhookconfigurations, mutatingwebhookconfigurations]
    verbs: [list, watch{{ if .Values.rbac.injectIntoOthers }}, update{{ end }}]
  - apiGroups: [apiextensions.k8s.io]
    resources: [customresourcedefinitions]
    verbs: [list, watch{{ if .Values.rbac.injectIntoOthers }}, update{{ end }}]
  {{- if .Values.webhooks.register }}
  - apiGroups: [admissionregistration.k8s.io]
    resources: [validatingwebhookconfigurations, mutatingwebhookconfigurations]
    resourceNames: [{{ $clusterName }}]
    verbs: [get, create, patch, update]
  {{- end }}
  {{- range $kinds, $names := .Values.rbac.injectInto }}
  {{- if $names }}
  {{- $group := ternary "apiextensions.k8s.io" "admissionregistration.k8s.io" (eq $kinds "customResourceDefinitions") }}
  - {apiGroups: [{{ $group }}], resources: [{{ lower $kinds }}], resourceNames: {{ toJson $names }}, verbs: [update]}
  {{- end }}
  {{- end }}
  - {apiGroups: [""], resources: [namespaces], verbs: [list, watch]}
  {{- if include "tollgate.writesEvents" . }}
  {{- /* The replicas count into one Event, and learn a workload's UID from its controller's Events. */}}
  - {apiGroups: [""], resources: [events], verbs: [get, list, create, update]}
  {{- end }}
  {{- if .Values.rbac.authorizer }}
  - {apiGroups: [authorization.k8s.io], resources: [subjectaccessreviews], verbs: [create]}
  {{- end }}
  {{- if .Values.watchCluster }}
  - {apiGroups: [tollgate.dev], resources: [policies, policyoverlays], verbs: [list, watch]}
  - {apiGroups: [tollgate.dev], resources: [policies/status, policyoverlays/status], verbs: [update]}
  {{- end }}
  {{- if include "tollgate.hasTeams" . }}
  - {apiGroups: [tollgate.dev], resources: [namespacedpolicies, policyexceptions], verbs: [list, watch]}
  - {apiGroups: [tollgate.dev], resources: [namespacedpolicies/status, policyexceptions/status], verbs: [update]}
  {{- end }}
  {{- include "tollgate.followReadRules" . | nindent 2 }}
  {{- include "tollgate.replaceRules" . | nindent 2 }}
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
