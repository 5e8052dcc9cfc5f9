{{/* The environment variables of the two containers. Each flag of `serve` and `migrate` has one. */}}

{{/* Lists a dictionary of variables. A value is text or names a secret, and an empty one is left out. */}}
{{- define "bombay.variables" -}}
{{- range $name, $value := . }}
{{- if $value }}
- name: {{ $name | quote }}
  {{- if kindIs "map" $value }}
  valueFrom:
    secretKeyRef: {{ toJson $value }}
  {{- else }}
  {{- /* Kubernetes would expand `$(NAME)`, and turn `$$` into `$`. */}}
  value: {{ toString $value | replace "$" "$$" | quote }}
  {{- end }}
{{- end }}
{{- end }}
{{- end }}

{{/* Puts the service's name in front of each name in `flags`, and adds `others` as they are. */}}
{{- define "bombay.environment" -}}
{{- $all := deepCopy .others }}
{{- $prefix := include "bombay.name" .root | replace "-" "_" | upper }}
{{- range $flag, $value := .flags }}
{{- $name := print $prefix "_" $flag }}
{{- if and $value (hasKey $all $name) }}{{ fail (print "bombay.env has " $name ", which the chart sets itself") }}{{ end }}
{{- if $value }}{{ $_ := set $all $name $value }}{{ end }}
{{- end }}
{{- include "bombay.variables" $all | trim }}
{{- end }}

{{- define "bombay.migrateEnvironment" -}}
{{- $database := .Values.database }}
{{- $keys := .Values.keys }}
{{- if not $database.ownerUrl }}{{ fail "bombay.database.ownerUrl must name the secret with the owner's URL" }}{{ end }}
{{- if ne (empty $database.others) (empty $database.ownerOthers) }}{{ fail "bombay.database needs both others and ownerOthers" }}{{ end }}
{{- if ne (empty $keys.url) (empty $keys.ownerUrl) }}{{ fail "bombay.keys needs both url and ownerUrl" }}{{ end }}
{{- $flags := dict
  "APP_ROLE" (required "bombay.database.appRole must be the role in bombay.database.url" $database.appRole)
  "OWNER_POSTGRES" $database.ownerUrl
  "OWNER_DATABASES" $database.ownerOthers
  "ALLOW_UNREACHABLE" (not (empty $database.others))
  "OWNER_KEYS" $keys.ownerUrl
  "KEYS_SCHEMA" (and $keys.url $keys.schema)
  "POSTGRES_SCHEMA" $database.schema
}}
{{- include "bombay.environment" (dict "root" . "flags" $flags "others" dict) }}
{{- end }}

{{- define "bombay.serveEnvironment" -}}
{{- $values := .Values }}
{{- if not $values.database.url }}{{ fail "bombay.database.url must name the secret with the application's URL" }}{{ end }}
{{- if ne (len $values.ports) (values $values.ports | uniq | len) }}{{ fail "bombay.ports must differ from each other" }}{{ end }}
{{- $peers := list }}
{{- range $index := until (int $values.replicas) }}
{{- $host := printf "%s-%d.%s" (include "bombay.fullName" $) $index (include "bombay.peerDomain" $) }}
{{- $peers = append $peers (printf "tls/%s:%d" $host (int $values.ports.cluster)) }}
{{- end }}
{{- $flags := dict
  "LISTEN" (printf "%s:%d" $values.listenAddress (int $values.ports.http))
  "POSTGRES" $values.database.url
  "POSTGRES_SCHEMA" $values.database.schema
  "DATABASES" $values.database.others
  "KEYS" $values.keys.url
  "KEYS_SCHEMA" (and $values.keys.url $values.keys.schema)
  "MASTER_KEY" $values.keys.masterKey
  "CLUSTER_LISTEN" (printf "tls/%s:%d" $values.listenAddress (int $values.ports.cluster))
  "CLUSTER_CONNECT" (join "," $peers)
  "INTEGRATION_LISTEN" (and $values.ports.integration (printf "tls/%s:%d" $values.listenAddress (int $values.ports.integration)))
  "TLS_AUTHORITY" "/etc/bombay/tls/ca.crt"
  "TLS_CERTIFICATE" "/etc/bombay/tls/tls.crt"
  "TLS_KEY" "/etc/bombay/tls/tls.key"
  "DRAIN" (int $values.shutdown.drainSeconds)
}}
{{- include "bombay.environment" (dict "root" . "flags" $flags "others" $values.env) }}
{{- end }}
