{{- if .Values.audit.enabled }}
{{- $name := printf "%s-audit" (include "tollgate.fullname" .) }}
{{ include "tollgate.account" (list . "-audit") }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  {{- include "tollgate.clusterMetadata" (list . "-audit") | nindent 2 }}
rules:
  - {apiGroups: [""], resources: [namespaces], verbs: [list, watch]}
  {{- if .Values.rbac.authorizer }}
  - {apiGroups: [authorization.k8s.io], resources: [subjectaccessreviews], verbs: [create]}
  {{- end }}
  {{- range $group, $resources := dict "wgpolicyk8s.io" "policyreports, clusterpolicyreports" "openreports.io" "reports, clusterreports" }}
  - {apiGroups: [{{ $group }}], resources: [{{ $resources }}], verbs: [list]}
  - {apiGroups: [{{ $group }}], resources: [{{ $resources }}], resourceNames: [tollgate], verbs: [create, patch, delete]}
  {{- end }}
  {{- if .Values.watchCluster }}
  - {apiGroups: [tollgate.dev], resources: [policies, policyoverlays], verbs: [list, watch]}
  {{- end }}
  {{- if include "tollgate.hasTeams" . }}
  - {apiGroups: [tollgate.dev], resources: [namespacedpolicies, policyexceptions], verbs: [list, watch]}
  {{- end }}
  {{- include "tollgate.followReadRules" . | nindent 2 }}
  {{- if eq (get (include "tollgate.stages" . | fromJson) "gatekeeper") "replace" }}
  - {apiGroups: [constraints.gatekeeper.sh], resources: ["*/status"], verbs: [patch]}
  {{- end }}
  {{- include "tollgate.ownerRules" . | nindent 2 }}
  {{- range .Values.audit.resources }}
  - {{ merge (dict "verbs" (list "list" "watch")) . | toJson }}
  {{- end }}
  {{- range .Values.policies }}
  {{- if and (eq (default "validate" .phase) "validate") (ne (toString .audit) "false") }}
  {{- range .rules }}
  {{- /* A wildcard would let the audit read every Secret, so it must be granted by hand. */}}
  {{- $resources := list }}
  {{- range .resources }}
  {{- if not (regexMatch "[*/]" .) }}
  {{- $resources = append $resources . }}
  {{- end }}
  {{- end }}
  {{- if and $resources (or (has "CREATE" .operations) (has "*" .operations)) }}
  - {{ dict "apiGroups" .apiGroups "resources" $resources "verbs" (list "list" "watch") | toJson }}
  {{- end }}
  {{- end }}
  {{- end }}
  {{- end }}
  {{- range .Values.rbac.lookups }}
  - {{ merge (dict "verbs" (list "list" "watch")) . | toJson }}
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  {{- include "tollgate.clusterMetadata" (list . "-audit") | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: {{ include "tollgate.clusterName" . }}-audit}
subjects:
  - {kind: ServiceAccount, name: {{ $name }}, namespace: {{ .Release.Namespace | quote }}}
{{- if include "tollgate.follows" . }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  {{- include "tollgate.metadata" (list . "-audit") | nindent 2 }}
rules:
  {{- /* The last good versions of followed resources. */}}
  - {apiGroups: [apps], resources: [controllerrevisions], verbs: [list, watch]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  {{- include "tollgate.metadata" (list . "-audit") | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: {{ $name }}}
subjects:
  - {kind: ServiceAccount, name: {{ $name }}, namespace: {{ .Release.Namespace | quote }}}
{{- end }}
---
{{- $selector := merge (dict "app.kubernetes.io/component" "audit") (include "tollgate.selector" . | fromYaml) }}
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "tollgate.metadata" (list . "-audit") | nindent 2 }}
spec:
  replicas: 1
  {{- /* Two at once could undo each other's writes. */}}
  strategy: {type: Recreate}
  selector:
    matchLabels: {{ toJson $selector }}
  template:
    metadata:
      labels: {{ merge (dict) $selector .Values.podLabels | toJson }}
      {{- with include "tollgate.podAnnotations" . | fromJson }}
      annotations: {{ toJson . }}
      {{- end }}
    spec:
      {{- include "tollgate.pod" . | nindent 6 }}
      securityContext: {{ include "tollgate.securityContext" . }}
      {{- with .Values.affinity }}
      affinity: {{ toJson . }}
      {{- end }}
      serviceAccountName: {{ $name }}
      containers:
        - {{ include "tollgate.container" . | nindent 10 | trim }}
          args:
            - audit
            - --watch
            - --policy=/etc/tollgate/config/policies.yaml
            {{- range .Values.sources }}
            - {{ printf "--policy=%s" . | quote }}
            {{- end }}
            {{- if .Values.watchCluster }}
            - --cluster-policies
            {{- end }}
            {{- if .Values.webhooks.includeKubeSystem }}
            - --include-kube-system
            {{- end }}
            - --service={{ .Release.Namespace }}/{{ include "tollgate.fullname" . }}
            - --poll-interval={{ .Values.registry.pollInterval }}
            - --resync-interval={{ default "1h" .Values.audit.resyncInterval }}
            {{- include "tollgate.followArgs" . | nindent 12 }}
            {{- include "tollgate.loadArgs" . | nindent 12 }}
      volumes:
        {{- include "tollgate.volumes" (list . "" (dict "emptyDir" dict)) | nindent 8 }}
{{- end }}
