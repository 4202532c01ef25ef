image:
  # Required: where you have pushed the image.
  repository: ""
  # The chart's appVersion by default.
  tag: ""
  pullSecrets: []

# Required: a Secret with DATABASE_URL, WEIR_API_TOKEN and WEIR_SECRET_KEY. Its other keys become variables too.
secretName: ""

replicas: 2

resources:
  requests: { cpu: "1", memory: 1Gi }
  limits: { memory: 2Gi }

# A new version migrates the store as it starts, so the old workers stop first.
strategy: { type: Recreate }

# More flags of `scheduler serve`, such as --allow-env=CLICKHOUSE_PASSWORD.
args: []

service:
  type: ClusterIP

# These go into the pod as they are.
env: []
volumes: []
volumeMounts: []
podAnnotations: {}
nodeSelector: {}
tolerations: []
affinity: {}
