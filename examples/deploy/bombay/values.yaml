# A service's chart sets these under the key `bombay`. `values.schema.json` refuses any other.

# The name that the program gives `Service::new`, in lower case. It is the prefix of the environment variables.
name: ""
image:
  repository: ""
  tag: ""
  pullPolicy: IfNotPresent
  pullSecrets: []
replicas: 3

# A secret is named as `{name: SECRET, key: KEY}`. The chart creates none.
database:
  # The secret with the whole URL of the application's role.
  url: {}
  # The secret with the owner's URL. Only the init container gets it.
  ownerUrl: {}
  appRole: ""
  schema: bombay
  # With further databases: secrets that list them as NAME=URL;NAME=URL, for the application's role and for the owner.
  others: {}
  ownerOthers: {}

# For a service with personal values: the secrets with the two URLs of the key store, and with the master key.
keys:
  url: {}
  ownerUrl: {}
  masterKey: {}
  schema: bombay_keys

# Further variables of `serve`, each as its value or as a secret.
env: {}
# Further volumes of both containers, such as the database's authority. Each is `{name, mountPath}` and a volume's source.
volumes: []

tls:
  # A secret with `ca.crt`, `tls.crt` and `tls.key`, for the links between the nodes.
  secretName: ""
  # If this names an issuer of cert-manager, as `{name, kind}`, the chart asks it for that secret.
  issuer: {}

clusterDomain: cluster.local
# It is `[::]` where pods have only IPv6.
listenAddress: 0.0.0.0
ports:
  http: 8080
  cluster: 7447
  # If this is set, other services reach this one there, with the same certificate.
  integration: 0

shutdown:
  # For how long a node goes on serving once it has been taken out of the load balancer.
  noticeSeconds: 5
  # How long requests, and then running effects, may take to finish after that.
  drainSeconds: 10

resources:
  requests: { cpu: 250m, memory: 512Mi }
  limits: { memory: 512Mi }
user: 65532
podAnnotations: {}
nodeSelector: {}
tolerations: []

networkPolicy:
  enabled: true
  # Who may use the HTTP port and the port for other services: add your ingress and Prometheus.
  # The nodes' own port is open only to each other.
  clients:
    - podSelector: {}
  # If there are any rules here, nothing else is let out but DNS and the links between the nodes.
  egress: []

monitoring:
  # A PodMonitor and a PrometheusRule, which need the Prometheus Operator.
  prometheusOperator: false
  # The labels by which your Prometheus selects those two.
  labels: {}
  # A ConfigMap for the sidecar that loads Grafana's dashboards.
  dashboard: false
