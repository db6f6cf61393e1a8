{{- define "tollgate.fullname" -}}
{{- $name := ternary .Release.Name (printf "%s-tollgate" .Release.Name) (contains "tollgate" .Release.Name) -}}
{{- default $name .Values.fullnameOverride | trunc 46 | trimSuffix "-" -}}
{{- end -}}

{{/* For cluster-scoped objects, so that releases in two namespaces do not collide. */}}
{{- define "tollgate.clusterName" -}}
{{- $name := include "tollgate.fullname" . -}}
{{- ternary $name (printf "%s.%s" $name .Release.Namespace) (eq $name .Release.Namespace) -}}
{{- end -}}

{{- define "tollgate.secretName" -}}
{{- default (printf "%s-tls" (include "tollgate.fullname" .)) .Values.certificates.secretName -}}
{{- end -}}

{{- define "tollgate.labels" -}}
app.kubernetes.io/name: tollgate
app.kubernetes.io/instance: {{ .Release.Name | quote }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
{{- end -}}

{{- define "tollgate.selector" -}}
app.kubernetes.io/name: tollgate
app.kubernetes.io/instance: {{ .Release.Name | quote }}
app.kubernetes.io/component: server
{{- end -}}

{{/* Takes the root and a suffix for the name. */}}
{{- define "tollgate.metadata" -}}
{{- $root := index . 0 -}}
name: {{ include "tollgate.fullname" $root }}{{ index . 1 }}
namespace: {{ $root.Release.Namespace | quote }}
labels:
  {{- include "tollgate.labels" $root | nindent 2 }}
{{- end -}}

{{- define "tollgate.clusterMetadata" -}}
{{- $root := index . 0 -}}
name: {{ include "tollgate.clusterName" $root }}{{ index . 1 }}
labels:
  {{- include "tollgate.labels" $root | nindent 2 }}
{{- end -}}

{{/* Empty unless teams may make their own policies and exceptions. */}}
{{- define "tollgate.hasTeams" -}}
{{- if and .Values.watchCluster (default dict .Values.teams).enabled }}true{{ end }}
{{- end -}}

{{/* Takes a value that is on by default. An upgrade with --reuse-values may lack it. */}}
{{- define "tollgate.isOn" -}}
{{- if ne (toString .) "false" }}true{{ end }}
{{- end -}}

{{- define "tollgate.writesEvents" -}}
{{- include "tollgate.isOn" .Values.events }}
{{- end -}}

{{/* Those of every ServiceAccount, as JSON. */}}
{{- define "tollgate.accountAnnotations" -}}
{{- default dict (default dict .Values.serviceAccount).annotations | toJson }}
{{- end -}}

{{/* Takes the root and a suffix for the name. */}}
{{- define "tollgate.account" -}}
apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "tollgate.metadata" . | nindent 2 }}
  {{- with include "tollgate.accountAnnotations" (index . 0) | fromJson }}
  annotations: {{ toJson . }}
  {{- end }}
{{- end -}}

{{/* To check a pod's owners, if the values have or allow an exception with `descendants`. */}}
{{- define "tollgate.ownerRules" -}}
{{- $isNeeded := .Values.rbac.owners }}
{{- range .Values.policies }}
{{- if and .allowExceptions (include "tollgate.hasTeams" $) }}
{{- $isNeeded = true }}
{{- end }}
{{- range .exceptions }}
{{- $isNeeded = or $isNeeded .descendants }}
{{- end }}
{{- end }}
{{- if $isNeeded -}}
- {apiGroups: [apps], resources: [deployments, replicasets], verbs: [get]}
- {apiGroups: [batch], resources: [cronjobs, jobs], verbs: [get]}
{{- end }}
{{- end -}}
