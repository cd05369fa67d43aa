# Where checks run, and all that a runner may do there. Keep nothing else in this namespace: whoever can
# create a pod in it can read its secrets.
apiVersion: v1
kind: Namespace
metadata:
  name: proctor-checks
  labels:
    pod-security.kubernetes.io/enforce: restricted
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: proctor-runner
  namespace: proctor-checks
rules:
  - apiGroups: [""]
    resources: [pods]
    verbs: [create, get, watch, delete]
  # A WebSocket is opened with GET, and newer API servers ask for create as well.
  - apiGroups: [""]
    resources: [pods/exec]
    verbs: [get, create]
  # To say why a pod does not start.
  - apiGroups: [""]
    resources: [events]
    verbs: [list]
  # To see that no policy opens the network to checks.
  - apiGroups: [networking.k8s.io]
    resources: [networkpolicies]
    verbs: [list]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: proctor-runner
  namespace: proctor-checks
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: proctor-runner
# Add the people who run checks from their own machines.
subjects:
  - kind: ServiceAccount
    name: proctor
    namespace: proctor
---
# Nothing here has a network, but for the exception below, which does not apply to a check or a setup step.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: deny-all
  namespace: proctor-checks
spec:
  podSelector: {}
  policyTypes: [Ingress, Egress]
---
# The canary's listener and its control. They are open to every pod here, so that only a check's own
# isolation can keep it from them.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: canary
  namespace: proctor-checks
spec:
  podSelector:
    matchLabels: {proctor/network: canary}
  policyTypes: [Ingress, Egress]
  ingress:
    - from: [{podSelector: {}}]
  egress:
    - to: [{podSelector: {}}]
