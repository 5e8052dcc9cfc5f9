{{- define "bombay.monitoring" -}}
{{- $monitoring := .Values.monitoring }}
{{- $name := include "bombay.fullName" . }}
{{- if $monitoring.prometheusOperator }}
{{- $labels := merge (include "bombay.labels" . | fromYaml) $monitoring.labels }}
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata: {{ dict "name" $name "labels" $labels | toJson }}
spec:
  selector:
    matchLabels: {{- include "bombay.selector" . | nindent 6 }}
  podMetricsEndpoints:
    - { port: http, path: /metrics, interval: 15s }
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata: {{ dict "name" $name "labels" $labels | toJson }}
{{- /* The operator calls a PodMonitor's job NAMESPACE/NAME. */}}
spec: {{ .Files.Get "files/alerts.yaml" | replace `job="SERVICE"` (printf `job="%s/%s"` .Release.Namespace $name) | fromYaml | toJson }}
{{- end }}
{{- if $monitoring.dashboard }}
{{- $dashboard := .Files.Get "files/dashboard.json" | fromJson }}
{{- /* Two services' copies must not take each other's place in Grafana. */}}
{{- $job := printf "%s/%s" .Release.Namespace $name }}
{{- $_ := set $dashboard "uid" (sha256sum $job | trunc 32) }}
{{- $_ := set $dashboard "title" (print "Bombay: " $job) }}
{{- $_ := set (last $dashboard.templating.list) "current" (dict "text" $job "value" $job) }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ $name }}-dashboard
  labels: {{- include "bombay.labels" . | nindent 4 }}
    grafana_dashboard: "1"
data:
  {{ .Release.Namespace }}-{{ $name }}.json: {{ toJson $dashboard | quote }}
{{- end }}
{{- end }}
