{{- if .Values.networkPolicy.enabled }}
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  {{- include "tollgate.metadata" (list . "") | nindent 2 }}
spec:
  podSelector:
    matchLabels:
      {{- include "tollgate.selector" . | nindent 6 }}
  policyTypes: [Ingress]
  ingress:
    - ports: [{port: https, protocol: TCP}]
      {{- with .Values.networkPolicy.webhookFrom }}
      from: {{ toJson . }}
      {{- end }}
    - ports: [{port: health, protocol: TCP}]
      {{- with .Values.networkPolicy.healthFrom }}
      {{- /* A replica that has lost the API server asks the others whether they have too. */}}
      {{- $replicas := dict "podSelector" (dict "matchLabels" (include "tollgate.selector" $ | fromYaml)) }}
      from: {{ append . $replicas | toJson }}
      {{- end }}
    {{- if .Values.gkeIngress.enabled }}
    {{- /* Google's probes and its load balancers both come from these. */}}
    - ports: [{port: https, protocol: TCP}, {port: health, protocol: TCP}]
      from:
        - ipBlock: {cidr: 35.191.0.0/16}
        - ipBlock: {cidr: 130.211.0.0/22}
    {{- end }}
{{- end }}
