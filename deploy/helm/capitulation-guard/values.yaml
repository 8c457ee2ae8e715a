image:
  # Build it from the Dockerfile, and push it to your own registry.
  repository: capitulation-guard
  # The chart's appVersion if empty.
  tag: ""
  pullPolicy: IfNotPresent
imagePullSecrets: []

# The chat API. Callers send their own keys, so the guard holds none.
upstream: https://api.openai.com
# off, flag, block or retry. Quote "off", which YAML otherwise reads as false.
action: flag
# Any other setting of `guard serve`, by the name of its flag: {block-threshold: 0.9, bots: [shop, help]}
settings: {}
# More environment variables, in Kubernetes' own form.
extraEnv: []

secrets:
  # A Secret of yours with any of GUARD_STORE, GUARD_ADMIN_TOKEN and GUARD_SECRET, in place of the values below.
  existingSecret: ""
  # redis://:PASSWORD@HOST:6379/0. Without it, the one pod keeps SQLite on its own volume.
  store: ""
  # Without it, /review, /turns and /action stay closed.
  adminToken: ""
  # Keys the hashes of conversation ids. Without it, the store keeps a random one.
  hashSecret: ""

# The claim that holds SQLite. Without one, history and marks end with the pod.
existingClaim: ""

# More than one needs Redis.
replicas: 1
autoscaling:
  enabled: false
  minReplicas: 2
  maxReplicas: 10
  targetCPUUtilization: 60
# Applies where there can be more than one replica.
podDisruptionBudget:
  enabled: true
  maxUnavailable: 1

# Each worker gets its share of the CPU limit as judge threads, rounded down and at least one.
workers: 1
resources:
  requests: {cpu: "1", memory: 512Mi}
  limits: {cpu: "2", memory: 1Gi}

drain:
  # A pod that is told to stop still accepts requests this long, until the Service has dropped it.
  delaySeconds: 5
  # Then open replies get this long to finish.
  timeoutSeconds: 120

service:
  type: ClusterIP
  port: 8080

# These two need the Prometheus Operator. Its selectors may ask for labels, such as `release`.
serviceMonitor:
  enabled: false
  interval: 15s
  labels: {}
# The rules cover every guard that Prometheus scrapes, so enable them in one release only.
prometheusRule:
  enabled: false
  labels: {}
  # Where the links in an alert lead.
  runbookUrl: docs/runbook.md
  reviewUrl: http://localhost:9464/review
# A ConfigMap for Grafana's dashboard sidecar.
dashboard:
  enabled: false
  labels: {grafana_dashboard: "1"}

podAnnotations: {}
nodeSelector: {}
tolerations: []
affinity: {}
