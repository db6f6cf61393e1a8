{{/* The flags and the rights for serving other engines' resources. */}}

{{/* The stage of each engine that is followed, as JSON. Null takes an engine out. */}}
{{- define "tollgate.stages" -}}
{{- $stages := dict }}
{{- range $engine, $stage := .Values.follow }}
{{- if $stage }}
{{- $_ := set $stages $engine $stage }}
{{- end }}
{{- end }}
{{- toJson $stages }}
{{- end -}}

{{/* Empty unless some engine is followed. */}}
{{- define "tollgate.follows" -}}
{{- if include "tollgate.stages" . | fromJson }}true{{ end }}
{{- end -}}

{{/* NAMESPACE/NAME. An upgrade with --reuse-values lacks the values that the chart has gained. */}}
{{- define "tollgate.kyvernoConfig" -}}
{{- default "kyverno/kyverno" .Values.kyvernoConfig }}
{{- end -}}

{{- define "tollgate.followArgs" -}}
{{- $stages := include "tollgate.stages" . | fromJson }}
{{- range $engine, $stage := $stages }}
- --follow={{ $engine }}={{ $stage }}
{{- end }}
{{- if $stages.kyverno }}
- {{ printf "--kyverno-config=%s" (include "tollgate.kyvernoConfig" .) | quote }}
{{- end }}
{{- if $stages.gatekeeper }}
{{- with .Values.gatekeeperNamespace }}
- {{ printf "--gatekeeper-namespace=%s" . | quote }}
{{- end }}
{{- range .Values.gatekeeperExemptNamespaces }}
- {{ printf "--gatekeeper-exempt-namespaces=%s" . | quote }}
{{- end }}
{{- end }}
{{- end -}}

{{/* What every stage needs. */}}
{{- define "tollgate.followReadRules" -}}
{{- $stages := include "tollgate.stages" . | fromJson }}
{{- if $stages.kyverno }}
- apiGroups: [kyverno.io]
  resources: [clusterpolicies, policies, policyexceptions, globalcontextentries, cleanuppolicies, clustercleanuppolicies]
  verbs: [list, watch]
- {apiGroups: [policies.kyverno.io], resources: ["*"], verbs: [list, watch]}
{{- /* A Role would need Kyverno's namespace, which a cluster that never had Kyverno lacks. */}}
- {apiGroups: [""], resources: [configmaps], resourceNames: [{{ include "tollgate.kyvernoConfig" . | base | quote }}], verbs: [list, watch]}
{{- end }}
{{- if $stages.gatekeeper }}
- apiGroups:
    {{- range list "templates" "constraints" "mutations" "expansion" "config" "syncset" "externaldata" }}
    - {{ . }}.gatekeeper.sh
    {{- end }}
  resources: ["*"]
  verbs: [list, watch]
{{- end }}
{{- if $stages.kubewarden }}
- {apiGroups: [policies.kubewarden.io], resources: ["*"], verbs: [list, watch]}
{{- end }}
{{- end -}}

{{/* What only `replace` needs. */}}
{{- define "tollgate.replaceRules" -}}
{{- $stages := include "tollgate.stages" . | fromJson }}
{{- $kyverno := eq (get $stages "kyverno") "replace" }}
{{- $gatekeeper := eq (get $stages "gatekeeper") "replace" }}
{{- if $kyverno }}
- {apiGroups: [kyverno.io], resources: [clusterpolicies/status, policies/status], verbs: [patch]}
- {apiGroups: [policies.kyverno.io], resources: ["*/status"], verbs: [patch]}
{{- end }}
{{- if $gatekeeper }}
- apiGroups:
    {{- range list "templates" "constraints" "mutations" "expansion" "config" }}
    - {{ . }}.gatekeeper.sh
    {{- end }}
  resources: ["*/status"]
  verbs: [patch]
{{- /* Constraints' CRDs are named after their templates, so RBAC cannot name them. */}}
- {apiGroups: [apiextensions.k8s.io], resources: [customresourcedefinitions], verbs: [create, update]}
{{- end }}
{{- if or $kyverno $gatekeeper }}
{{- /* To name those that the engine generated, and that nobody keeps current any more. */}}
- {apiGroups: [admissionregistration.k8s.io], resources: [validatingadmissionpolicybindings], verbs: [list, watch]}
{{- end }}
{{- if eq (get $stages "kubewarden") "replace" }}
- apiGroups: [policies.kubewarden.io]
  resources:
    {{- /* The resource itself is patched only to take Kubewarden's finalizer off it. */}}
    {{- range list "clusteradmissionpolicies" "admissionpolicies" "clusteradmissionpolicygroups" "admissionpolicygroups" }}
    - {{ . }}
    - {{ . }}/status
    {{- end }}
  verbs: [patch]
{{- end }}
{{- end -}}
