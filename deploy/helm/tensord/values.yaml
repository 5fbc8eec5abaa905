image:
  # Where you pushed what the Dockerfile built.
  repository: tensord
  # By default the chart's version.
  tag: ""
  pullSecrets: []

# Each is a daemon of its own, at RELEASE-N.RELEASE.NAMESPACE.svc. docs/scaling.md puts one address before them.
replicas: 1
# As the daemon's --device.
device: cuda
resources:
  limits:
    nvidia.com/gpu: 1
    # The daemon takes 75% of this for tensors.
    memory: 32Gi
  requests:
    cpu: 2

# Holds tensord.toml, with the tokens' hashes and the tenants.
configSecret: tensord-config
# Holds tls.crt, tls.key and ca.crt. The probes need 127.0.0.1 among the certificate's names.
tlsSecret: tensord-tls
# No TLS, for a mesh that adds its own. The config must then name no certificate.
plaintext: false

# How long running work may take at a stop. The grace period is ten seconds more.
drainSeconds: 25

# For persistent names and compiled kernels.
state:
  size: 20Gi
  storageClass: ""

# Needs the Prometheus operator.
serviceMonitor:
  enabled: false
  labels: {}

runtimeClassName: ""
nodeSelector: {}
tolerations:
  - {key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}
