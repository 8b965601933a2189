# Spark's template for the driver and the executors. It meets the "restricted" Pod Security Standard.
apiVersion: v1
kind: Pod
spec:
  securityContext:
    runAsNonRoot: true
    seccompProfile:
      type: RuntimeDefault
  containers:
    - name: spark
      securityContext:
        allowPrivilegeEscalation: false
        capabilities:
          drop: [ALL]
