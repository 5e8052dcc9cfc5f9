{{/* One Service for clients, and a headless one that names each pod. */}}
{{- define "bombay.services" -}}
apiVersion: v1
kind: Service
metadata: {{- include "bombay.metadata" . | nindent 2 }}
spec:
  selector: {{- include "bombay.selector" . | nindent 4 }}
  ports:
    - { name: http, port: 80, targetPort: http, appProtocol: http }
---
apiVersion: v1
kind: Service
metadata:
  name: {{ include "bombay.fullName" . }}-peers
  labels: {{- include "bombay.labels" . | nindent 4 }}
spec:
  clusterIP: None
  {{- /* A node is not ready until it has reached the others, and needs them while it hands its partitions over. */}}
  publishNotReadyAddresses: true
  selector: {{- include "bombay.selector" . | nindent 4 }}
  ports:
    - { name: cluster, port: {{ .Values.ports.cluster }} }
    {{- with .Values.ports.integration }}
    - { name: integration, port: {{ . }} }
    {{- end }}
{{- end }}

{{- define "bombay.networkPolicy" -}}
{{- $policy := .Values.networkPolicy }}
{{- $peers := list (dict "podSelector" (dict "matchLabels" (include "bombay.selector" . | fromYaml))) }}
{{- if $policy.enabled -}}
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {{- include "bombay.metadata" . | nindent 2 }}
spec:
  podSelector:
    matchLabels: {{- include "bombay.selector" . | nindent 6 }}
  policyTypes: [Ingress{{ if $policy.egress }}, Egress{{ end }}]
  ingress:
    - from: {{ toJson $peers }}
      ports: [{ port: {{ .Values.ports.cluster }} }]
    {{- /* A rule with an empty list would let everyone in. */}}
    {{- with $policy.clients }}
    - from: {{ toJson . }}
      ports: [{ port: {{ $.Values.ports.http }} }{{ with $.Values.ports.integration }}, { port: {{ . }} }{{ end }}]
    {{- end }}
  {{- with $policy.egress }}
  egress:
    - to: {{ toJson $peers }}
      ports: [{ port: {{ $.Values.ports.cluster }} }]
    - ports: [{ port: 53, protocol: UDP }, { port: 53, protocol: TCP }]
    {{- toYaml . | nindent 4 }}
  {{- end }}
{{- end }}
{{- end }}

{{- define "bombay.certificate" -}}
{{- with .Values.tls.issuer -}}
apiVersion: cert-manager.io/v1
kind: Certificate
metadata: {{- include "bombay.metadata" $ | nindent 2 }}
spec:
  secretName: {{ include "bombay.tlsSecret" $ | quote }}
  issuerRef: {{ toJson . }}
  dnsNames: ["*.{{ include "bombay.peerDomain" $ }}"]
  usages: [digital signature, server auth, client auth]
  privateKey: { algorithm: ECDSA, encoding: PKCS8, rotationPolicy: Always }
{{- end }}
{{- end }}
