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
