image: facesieve:0.2.0 # as built from deploy/Dockerfile, in your own registry
replicas: 1 # without autoscaling

# A Secret that you create. Its keys become environment variables: FACESIEVE_TOKEN is required, and
# FACESIEVE_KAFKA_PASSWORD and the AWS_* credentials go here too.
secret: facesieve

kafka:
  servers: "" # HOST:PORT[,...]; empty serves gRPC alone
  group: facesieve

args: [] # more options of `facesieve serve`, such as --allow-bucket=uploads

cores: 4 # one worker for each
memory: 3Gi
gpus: 0
spool: 70Gi # for temporary copies of downloads and uploads

volumes: []
volumeMounts: []

autoscaling: # needs KEDA
  enabled: false
  minReplicas: 1
  maxReplicas: 12 # no more than the job topic has partitions
  lagPerReplica: 100
  authentication: "" # a TriggerAuthentication, for TLS and SASL
