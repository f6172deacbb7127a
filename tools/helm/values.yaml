image:
  # Build it from the repository's Dockerfile, and push it where the cluster can pull it.
  repository: tenure
  # The default is the chart's appVersion.
  tag: ""
  pullPolicy: IfNotPresent
  pullSecrets: []

brokers: 3

volume:
  # A ReadWriteMany claim of your own. Without one the chart makes a claim, which an uninstall leaves in place.
  existingClaim: ""
  storageClass: ""
  size: 100Gi

# The brokers' configuration file, in TOML. The operator reads it too.
config: ""

# TLS listeners for clients outside Kubernetes. They need cert-manager, the Gateway API and the operator.
externalListeners: []
#  - name: external
#    port: 9095
#    bootstrapHost: kafka.example.com
#    brokerHost: "{name}.kafka.example.com"
#    gatewayPort: 443
#    sasl: [SCRAM-SHA-512]
#    issuerRef: {name: letsencrypt, kind: ClusterIssuer}
#    parentRefs: [{name: public, namespace: gateways}]

# A NetworkPolicy that lets only brokers reach the control port.
networkPolicy:
  enabled: true
  # What it does about the brokers' other ports. `open` lets anyone reach them. `closed` leaves them to policies of your
  # own. `auto` is `closed` if Helm finds one in the namespace that selects the brokers, and otherwise `open`.
  otherPorts: auto

# Use "[::]" where pods have IPv6 addresses.
bindAddress: 0.0.0.0
logFormat: text

# It must be longer than the brokers' drain deadline.
terminationGracePeriodSeconds: 60
resources:
  requests: {cpu: 100m, memory: 256Mi}
nodeSelector: {}
tolerations: []
# For certificates of your own, or further volumes to move partitions to.
extraVolumes: []
extraVolumeMounts: []

# The brokers and the operator share files that only their owner can read, so they run as one user.
podSecurityContext:
  runAsNonRoot: true
  runAsUser: 65532
  runAsGroup: 65532
  fsGroup: 65532
  fsGroupChangePolicy: OnRootMismatch
  seccompProfile: {type: RuntimeDefault}

# Policies that refuse a KafkaTopic or KafkaUser with a misspelt or misplaced field. Installing them takes rights over
# the whole Kubernetes cluster, as the CRDs do. Without them such a resource is stored, and is not ready.
admissionPolicies: true

operator:
  enabled: true
  resources:
    requests: {cpu: 10m, memory: 64Mi}

monitoring:
  # A PodMonitor and a PrometheusRule, for the Prometheus operator.
  enabled: false
  labels: {}
