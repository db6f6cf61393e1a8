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
  {{- /* Kyverno's chart grants these too, and takes its roles along when it is uninstalled. */}}
  {{- if eq (get (include "tollgate.stages" $ | fromJson) "kyverno") "replace" }}
  - {apiGroups: [kyverno.io], resources: [policies], verbs: {{ toJson $verbs }}}
  - apiGroups: [policies.kyverno.io]
    resources: [namespacedvalidatingpolicies, namespacedmutatingpolicies, namespacedimagevalidatingpolicies]
    verbs: {{ toJson $verbs }}
  {{- end }}
{{- end }}
{{- end }}
