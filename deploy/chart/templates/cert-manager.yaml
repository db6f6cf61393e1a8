{{- if eq .Values.certificates.source "cert-manager" }}
{{- $name := include "tollgate.fullname" . }}
{{- $certificates := .Values.certificates }}
{{- if not $certificates.issuerRef }}
apiVersion: cert-manager.io/v1
kind: Issuer
metadata:
  {{- include "tollgate.metadata" (list . "-self-signed") | nindent 2 }}
spec:
  selfSigned: {}
---
apiVersion: cert-manager.io/v1
kind: Certificate
metadata:
  {{- include "tollgate.metadata" (list . "-ca") | nindent 2 }}
spec:
  isCA: true
  commonName: {{ $certificates.caCommonName | quote }}
  secretName: {{ $name }}-ca
  duration: {{ $certificates.caLifetime }}
  {{- /* With the same key, a renewed CA vouches for the certificates of the old one too. */}}
  privateKey: {algorithm: ECDSA, rotationPolicy: Never}
  issuerRef: {kind: Issuer, name: {{ $name }}-self-signed}
---
apiVersion: cert-manager.io/v1
kind: Issuer
metadata:
  {{- include "tollgate.metadata" (list . "-ca") | nindent 2 }}
spec:
  ca: {secretName: {{ $name }}-ca}
---
{{- end }}
apiVersion: cert-manager.io/v1
kind: Certificate
metadata:
  {{- include "tollgate.metadata" (list . "") | nindent 2 }}
spec:
  secretName: {{ include "tollgate.secretName" . }}
  duration: {{ $certificates.lifetime }}
  renewBeforePercentage: {{ $certificates.renewBeforePercent }}
  privateKey: {algorithm: ECDSA}
  dnsNames:
    - {{ $name }}
    - {{ $name }}.{{ .Release.Namespace }}
    - {{ $name }}.{{ .Release.Namespace }}.svc
    - {{ $name }}.{{ .Release.Namespace }}.svc.{{ .Values.clusterDomain }}
  issuerRef: {{ default (dict "kind" "Issuer" "name" (printf "%s-ca" $name)) $certificates.issuerRef | toJson }}
{{- end }}
