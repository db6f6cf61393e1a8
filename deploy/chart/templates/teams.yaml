{{- if include "tollgate.hasTeams" . }}
{{- $reading := list "get" "list" "watch" }}
{{- range $role, $verbs := dict "view" $reading "admin" (concat $reading (list "create" "update" "patch" "delete" "deletecollection")) }}
{{- $metadata := include "tollgate.clusterMetadata" (list $ (printf "-%s" $role)) | fromYaml }}
{{- $_ := set $metadata.labels (printf "rbac.authorization.k8s.io/aggregate-to-%s" $role) "true" }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {{ toJson $metadata }}
rules:
  - {apiGroups: [tollgate.dev], resources: [namespacedpolicies, policyexceptions], verbs: {{ toJson $verbs }}}
{{- end }}
{{- end }}
