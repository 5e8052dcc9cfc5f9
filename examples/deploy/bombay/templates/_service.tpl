{{/* All of a service's manifests. Every template here takes this chart's own scope, `.Subcharts.bombay`. */}}
{{- define "bombay.service" -}}
{{- range $part := list "statefulSet" "services" "disruptionBudget" "networkPolicy" "certificate" "monitoring" }}
{{- with include (print "bombay." $part) $ | trim }}
---
{{ . }}
{{- end }}
{{- end }}
{{- end }}

{{- define "bombay.name" -}}
{{- required "bombay.name must be the name that the program gives `Service::new`" .Values.name | replace "_" "-" -}}
{{- end }}

{{/* A StatefulSet's name may have 52 characters, since a hash is added to it in a label. */}}
{{- define "bombay.fullName" -}}
{{- $name := include "bombay.name" . -}}
{{- ternary .Release.Name (print .Release.Name "-" $name) (contains $name .Release.Name) | trunc 52 | trimSuffix "-" -}}
{{- end }}

{{/* The domain below which each pod has its name. */}}
{{- define "bombay.peerDomain" -}}
{{ include "bombay.fullName" . }}-peers.{{ .Release.Namespace }}.svc.{{ .Values.clusterDomain }}
{{- end }}

{{- define "bombay.selector" -}}
app.kubernetes.io/name: {{ include "bombay.name" . | quote }}
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{- define "bombay.labels" -}}
{{ include "bombay.selector" . }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
helm.sh/chart: {{ .Chart.Name }}-{{ .Chart.Version }}
{{- end }}

{{- define "bombay.metadata" -}}
name: {{ include "bombay.fullName" . | quote }}
labels: {{- include "bombay.labels" . | nindent 2 }}
{{- end }}

{{- define "bombay.tlsSecret" -}}
{{- if .Values.tls.issuer }}{{ .Values.tls.secretName | default (print (include "bombay.fullName" .) "-tls") }}
{{- else }}{{ required "bombay.tls needs a secretName or an issuer, since the nodes talk over mutual TLS" .Values.tls.secretName }}
{{- end -}}
{{- end }}
