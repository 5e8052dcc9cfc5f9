{{/* The nodes keep nothing on disk. They are a StatefulSet for the names by which they dial each other. */}}
{{- define "bombay.statefulSet" -}}
{{- $values := .Values -}}
apiVersion: apps/v1
kind: StatefulSet
metadata: {{- include "bombay.metadata" . | nindent 2 }}
spec:
  serviceName: {{ include "bombay.fullName" . }}-peers
  replicas: {{ $values.replicas }}
  {{- /* One node that is not ready must not keep the others from starting. Updates still go one pod at a time. */}}
  podManagementPolicy: Parallel
  minReadySeconds: {{ $values.shutdown.noticeSeconds }}
  selector:
    matchLabels: {{- include "bombay.selector" . | nindent 6 }}
  template:
    metadata:
      labels: {{- include "bombay.selector" . | nindent 8 }}
      annotations: {{ toJson $values.podAnnotations }}
    spec:
      automountServiceAccountToken: false
      {{- /* These variables would start with a Service's name, as the program's own do. */}}
      enableServiceLinks: false
      {{- /* Requests and then effects each get the time to drain, and `serve` gives the bus 10 seconds more. */}}
      terminationGracePeriodSeconds: {{ add $values.shutdown.noticeSeconds (mul 2 $values.shutdown.drainSeconds) 15 }}
      securityContext:
        runAsNonRoot: true
        runAsUser: {{ int $values.user }}
        runAsGroup: {{ int $values.user }}
        fsGroup: {{ int $values.user }}
        seccompProfile: { type: RuntimeDefault }
      {{- with $values.image.pullSecrets }}
      imagePullSecrets:
        {{- range . }}
        - name: {{ quote . }}
        {{- end }}
      {{- end }}
      nodeSelector: {{ toJson $values.nodeSelector }}
      tolerations: {{ toJson $values.tolerations }}
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {{- include "bombay.selector" . | nindent 14 }}
      initContainers:
        - name: migrate
          args: [migrate]
          env: {{- include "bombay.migrateEnvironment" . | nindent 12 }}
          {{- include "bombay.container" . | nindent 10 }}
      containers:
        - name: serve
          args: [serve]
          env: {{- include "bombay.serveEnvironment" . | nindent 12 }}
          ports:
            {{- range $name, $port := $values.ports }}
            {{- if $port }}
            - { name: {{ $name }}, containerPort: {{ $port }} }
            {{- end }}
            {{- end }}
          startupProbe:
            httpGet: { path: /livez, port: http }
            periodSeconds: 2
            failureThreshold: 150
          livenessProbe:
            httpGet: { path: /livez, port: http }
            periodSeconds: 10
            timeoutSeconds: 5
          readinessProbe:
            httpGet: { path: /readyz, port: http }
            periodSeconds: 5
            timeoutSeconds: 5
            failureThreshold: 2
          lifecycle:
            preStop:
              sleep: { seconds: {{ $values.shutdown.noticeSeconds }} }
          {{- include "bombay.container" . | nindent 10 }}
            - { name: tls, mountPath: /etc/bombay/tls, readOnly: true }
      volumes:
        {{- /* An upload waits here until it is whole. */}}
        - name: tmp
          emptyDir: {}
        - name: tls
          secret: { secretName: {{ include "bombay.tlsSecret" . | quote }}, defaultMode: 0440 }
        {{- range $values.volumes }}
        - {{ omit . "mountPath" | toJson }}
        {{- end }}
{{- end }}

{{/* What the two containers have in common. It ends with the mounts, so that one can add to those. */}}
{{- define "bombay.container" -}}
{{- $image := .Values.image -}}
image: {{ print (required "bombay.image.repository is needed" $image.repository) ":" (required "bombay.image.tag is needed" $image.tag) | quote }}
imagePullPolicy: {{ $image.pullPolicy }}
resources: {{ toJson .Values.resources }}
terminationMessagePolicy: FallbackToLogsOnError
securityContext:
  readOnlyRootFilesystem: true
  allowPrivilegeEscalation: false
  capabilities: { drop: [ALL] }
volumeMounts:
  - { name: tmp, mountPath: /tmp }
  {{- range .Values.volumes }}
  - {{ pick . "name" "mountPath" | toJson }}
  {{- end }}
{{- end }}

{{- define "bombay.disruptionBudget" -}}
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {{- include "bombay.metadata" . | nindent 2 }}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {{- include "bombay.selector" . | nindent 6 }}
{{- end }}
