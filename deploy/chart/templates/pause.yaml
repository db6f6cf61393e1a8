{{- /*
Helm 3 deletes the webhook configurations last, long after the Service, so an uninstall first pauses
them. The look-up finds nothing under `helm template`, whose output must not pause anything.
*/}}
{{- if and .Values.webhooks.register (include "tollgate.isOn" .Values.pauseBeforeUninstall) }}
{{- if lookup "admissionregistration.k8s.io/v1" "MutatingWebhookConfiguration" "" "" }}
apiVersion: batch/v1
kind: Job
metadata:
  {{- include "tollgate.metadata" (list . "-pause-see-logs") | nindent 2 }}
  annotations:
    helm.sh/hook: pre-delete
    helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
    helm.sh/hook-output-log-policy: hook-failed
spec:
  backoffLimit: 2
  {{- /* A pod that could not start must not pause the webhooks long after Helm has given up. */}}
  activeDeadlineSeconds: 240
  template:
    {{- include "tollgate.jobMetadata" . | nindent 4 }}
    spec:
      {{- include "tollgate.jobPod" . | nindent 6 }}
      serviceAccountName: {{ include "tollgate.fullname" . }}
      containers:
        - {{ include "tollgate.bareContainer" . | nindent 10 | trim }}
          args: [pause, --webhook-name={{ include "tollgate.clusterName" . }}]
{{- end }}
{{- end }}
