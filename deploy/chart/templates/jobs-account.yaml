{{- /*
The account of the Jobs that run before an upgrade, when the server's own still has its old
annotations and rights. It is a hook too, so it exists only while they run.
*/}}
{{- $upgradesCrds := include "tollgate.isOn" .Values.upgradeCrds }}
{{- $name := printf "%s-jobs" (include "tollgate.fullname" .) }}
{{- $hook := dict
  "helm.sh/hook" (ternary "pre-upgrade" "post-install,pre-upgrade" (empty $upgradesCrds))
  "helm.sh/hook-weight" "-2"
  "helm.sh/hook-delete-policy" "before-hook-creation,hook-succeeded"
}}
{{- if or $upgradesCrds .Values.checkBeforeUpgrade }}
apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "tollgate.metadata" (list . "-jobs") | nindent 2 }}
  annotations: {{ merge (dict) $hook (include "tollgate.accountAnnotations" . | fromJson) | toJson }}
{{- end }}
{{- if $upgradesCrds }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  {{- include "tollgate.clusterMetadata" (list . "-jobs") | nindent 2 }}
  annotations: {{ toJson $hook }}
rules:
  - apiGroups: [apiextensions.k8s.io]
    resources: [customresourcedefinitions]
    resourceNames:
      {{- range .Files.Get "crds/policies.yaml" | splitList "\n---\n" }}
      - {{ (fromYaml .).metadata.name }}
      {{- end }}
    verbs: [get, create, patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  {{- include "tollgate.clusterMetadata" (list . "-jobs") | nindent 2 }}
  annotations: {{ toJson $hook }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: {{ include "tollgate.clusterName" . }}-jobs}
subjects:
  - {kind: ServiceAccount, name: {{ $name }}, namespace: {{ .Release.Namespace | quote }}}
{{- end }}
