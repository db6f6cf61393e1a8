{{- if .Values.gkeIngress.enabled }}
{{- $name := include "tollgate.fullname" . }}
apiVersion: cloud.google.com/v1
kind: BackendConfig
metadata:
  {{- include "tollgate.metadata" (list . "") | nindent 2 }}
spec:
  healthCheck: {type: HTTP, requestPath: /readyz, port: {{ int .Values.ports.health }}, checkIntervalSec: 2, timeoutSec: 2}
---
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata:
  {{- include "tollgate.metadata" (list . "") | nindent 2 }}
  {{- /* GKE reads this annotation, and ignores ingressClassName. */}}
  annotations: {{ merge (dict "kubernetes.io/ingress.class" .Values.gkeIngress.className) .Values.gkeIngress.annotations | toJson }}
spec:
  {{- with .Values.gkeIngress.tlsSecretName }}
  tls:
    - secretName: {{ . | quote }}
  {{- end }}
  {{- $backend := dict "service" (dict "name" $name "port" (dict "name" "https")) | toJson }}
  defaultBackend: {{ $backend }}
  {{- with .Values.gkeIngress.host }}
  rules:
    - host: {{ . | quote }}
      http:
        paths:
          - {path: /, pathType: Prefix, backend: {{ $backend }}}
  {{- end }}
{{- end }}
