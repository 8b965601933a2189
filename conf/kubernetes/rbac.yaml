# A namespace, an account with which a driver starts its executors, and one for whoever submits.
apiVersion: v1
kind: Namespace
metadata:
  name: pregel
  labels:
    pod-security.kubernetes.io/enforce: restricted
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: pregel-driver
  namespace: pregel
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: pregel-driver
  namespace: pregel
rules:
  - apiGroups: [""]
    resources: [pods, services, configmaps, persistentvolumeclaims]
    verbs: [create, get, list, watch, update, patch, delete, deletecollection]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: pregel-driver
  namespace: pregel
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: pregel-driver
subjects:
  - kind: ServiceAccount
    name: pregel-driver
    namespace: pregel
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: pregel-submitter
  namespace: pregel
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: pregel-submitter
  namespace: pregel
rules:
  - apiGroups: [""]
    resources: [pods, services, configmaps]
    verbs: [create, get, list, watch, update, patch, delete]
  # Spark 4.3 makes one for each application.
  - apiGroups: [networking.k8s.io]
    resources: [networkpolicies]
    verbs: [create, get, patch, delete]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: pregel-submitter
  namespace: pregel
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: pregel-submitter
subjects:
  - kind: ServiceAccount
    name: pregel-submitter
    namespace: pregel
