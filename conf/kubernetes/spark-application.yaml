# For Kubeflow's Spark operator, which must watch the namespace. conf/kubernetes.conf explains the settings.
apiVersion: sparkoperator.k8s.io/v1beta2
kind: SparkApplication
metadata:
  name: pagerank
  namespace: pregel
spec:
  type: Python
  mode: cluster
  sparkVersion: 4.3.0
  image: pregel-dataflow:latest # where you pushed it
  mainApplicationFile: local:///opt/pregel/spark_job.py
  arguments:
    - run
    - pagerank
    - hdfs://namenode:8020/edges
    - --output=hdfs://namenode:8020/ranks.parquet
    - --checkpoint-dir=hdfs://namenode:8020/checkpoints/pagerank
    - --resume
  # With --resume, a restart goes on from the latest checkpoint.
  restartPolicy:
    type: OnFailure
    onFailureRetries: 2
    onFailureRetryInterval: 30
  sparkConf:
    spark.dynamicAllocation.enabled: "false"
    spark.scheduler.minRegisteredResourcesRatio: "1.0"
    spark.python.unix.domain.socket.enabled: "true"
  driver:
    serviceAccount: pregel-driver
    memory: 2g
    memoryOverhead: 2g
    securityContext: &restricted # applied by the operator's webhook
      runAsNonRoot: true
      allowPrivilegeEscalation: false
      capabilities:
        drop: [ALL]
      seccompProfile:
        type: RuntimeDefault
  executor:
    instances: 4
    cores: 2
    memory: 4g
    memoryOverhead: 8g
    securityContext: *restricted
