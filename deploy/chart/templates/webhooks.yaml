{{- /* The leader writes their entries. They are the chart's so that an uninstall removes them. */}}
{{- if .Values.webhooks.register }}
{{- range list "Validating" "Mutating" }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: {{ . }}WebhookConfiguration
metadata:
  {{- include "tollgate.clusterMetadata" (list $ "") | nindent 2 }}
  annotations:
    tollgate.dev/inject: {{ $.Release.Namespace }}/{{ include "tollgate.fullname" $ }}
    {{- /* AKS would otherwise rewrite the selectors, and the leader write them back. */}}
    admissions.enforcer/disabled: "true"
{{- end }}
{{- end }}
{{- /*
Helm 3 deletes them last, long after the Service. So an uninstall first replaces them with paused
ones. The look-up finds nothing under `helm template`, whose output must not pause anything.
*/}}
{{- if and .Values.webhooks.register (lookup "admissionregistration.k8s.io/v1" "MutatingWebhookConfiguration" "" "") }}
{{- range list "Validating" "Mutating" }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: {{ . }}WebhookConfiguration
metadata:
  {{- include "tollgate.clusterMetadata" (list $ "") | nindent 2 }}
  annotations:
    helm.sh/hook: pre-delete
    helm.sh/hook-delete-policy: before-hook-creation
    meta.helm.sh/release-name: {{ $.Release.Name | quote }}
    meta.helm.sh/release-namespace: {{ $.Release.Namespace | quote }}
    tollgate.dev/paused: "true"
{{- end }}
{{- end }}
