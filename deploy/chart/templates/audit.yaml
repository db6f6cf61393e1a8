{{- if .Values.audit.enabled }}
{{- $name := printf "%s-audit" (include "tollgate.fullname" .) }}
apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "tollgate.metadata" (list . "-audit") | nindent 2 }}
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
  - {apiGroups: [wgpolicyk8s.io], resources: [policyreports, clusterpolicyreports], verbs: [list]}
  - apiGroups: [wgpolicyk8s.io]
    resources: [policyreports, clusterpolicyreports]
    resourceNames: [tollgate]
    verbs: [create, patch, delete]
  {{- if .Values.watchCluster }}
  - {apiGroups: [tollgate.dev], resources: [policies], verbs: [list, watch]}
  {{- end }}
  {{- if include "tollgate.hasTeams" . }}
  - {apiGroups: [tollgate.dev], resources: [namespacedpolicies, policyexceptions], verbs: [list, watch]}
  {{- end }}
  {{- include "tollgate.ownerRules" . | nindent 2 }}
  {{- range .Values.audit.resources }}
  - {{ merge (dict "verbs" (list "list")) . | toJson }}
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
  - {{ dict "apiGroups" .apiGroups "resources" $resources "verbs" (list "list") | toJson }}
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
---
apiVersion: batch/v1
kind: CronJob
metadata:
  {{- include "tollgate.metadata" (list . "-audit") | nindent 2 }}
spec:
  schedule: {{ .Values.audit.schedule | quote }}
  concurrencyPolicy: Forbid
  jobTemplate:
    spec:
      backoffLimit: 1
      template:
        spec:
          {{- include "tollgate.jobPod" . | nindent 10 }}
          serviceAccountName: {{ $name }}
          containers:
            - {{ include "tollgate.container" . | nindent 14 | trim }}
              args:
                - audit
                - --write-reports
                - --exit-zero
                - --policy=/etc/tollgate/config/policies.yaml
                {{- range .Values.sources }}
                - {{ printf "--policy=%s" . | quote }}
                {{- end }}
                {{- if .Values.watchCluster }}
                - --cluster-policies
                {{- end }}
                {{- include "tollgate.loadArgs" . | nindent 16 }}
          volumes:
            {{- include "tollgate.volumes" (list . "" (dict "emptyDir" dict)) | nindent 12 }}
{{- end }}
