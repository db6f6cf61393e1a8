{{- $name := include "tollgate.fullname" . }}
{{- /* The API server goes on calling a port until the leader has registered the next one. */}}
{{- $earlierPorts := list }}
{{- range .Values.service.earlierPorts }}
{{- $earlierPorts = append $earlierPorts (int .) }}
{{- end }}
{{- range dig "spec" "ports" list (lookup "v1" "Service" .Release.Namespace $name) }}
{{- if eq .name "https" }}
{{- $earlierPorts = append $earlierPorts (int .port) }}
{{- end }}
{{- end }}
{{- range $kind := list "ValidatingWebhookConfiguration" "MutatingWebhookConfiguration" }}
{{- range dig "webhooks" list (lookup "admissionregistration.k8s.io/v1" $kind "" (include "tollgate.clusterName" $)) }}
{{- with dig "clientConfig" "service" "port" 0 . }}
{{- $earlierPorts = append $earlierPorts (int .) }}
{{- end }}
{{- end }}
{{- end }}
apiVersion: v1
kind: Service
metadata:
  {{- include "tollgate.metadata" (list . "") | nindent 2 }}
  {{- $annotations := deepCopy .Values.service.annotations }}
  {{- if .Values.gkeIngress.enabled }}
  {{- $_ := set $annotations "cloud.google.com/neg" (dict "ingress" true | toJson) }}
  {{- $_ := set $annotations "cloud.google.com/backend-config" (dict "default" (include "tollgate.fullname" .) | toJson) }}
  {{- $_ := set $annotations "cloud.google.com/app-protocols" (dict "https" "HTTPS" | toJson) }}
  {{- end }}
  {{- with $annotations }}
  annotations: {{ toJson . }}
  {{- end }}
spec:
  selector:
    {{- include "tollgate.selector" . | nindent 4 }}
    {{- if eq .Values.readiness "leader-only" }}
    tollgate.dev/active: "true"
    {{- end }}
  {{- with .Values.service.ipFamilyPolicy }}
  ipFamilyPolicy: {{ . }}
  {{- end }}
  {{- with .Values.service.ipFamilies }}
  ipFamilies: {{ toJson . }}
  {{- end }}
  ports:
    - {name: https, port: {{ .Values.service.port }}, targetPort: https}
    {{- range without (uniq $earlierPorts) (int .Values.service.port) }}
    - {name: https-{{ . }}, port: {{ . }}, targetPort: https}
    {{- end }}
    - {name: health, port: 9440, targetPort: health}
