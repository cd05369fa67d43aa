# The server, with its store. It runs its checks in the namespace of checks.yaml.
apiVersion: v1
kind: Namespace
metadata:
  name: proctor
  labels:
    pod-security.kubernetes.io/enforce: restricted
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: proctor
  namespace: proctor
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: proctor-policy
  namespace: proctor
data:
  team.toml: |
    [admission]
    backends = ["kubernetes"]

    [kubernetes]
    namespace = "proctor-checks"
---
# It holds SQLite, so it needs a block device and not a network file system. It also holds the signing key.
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: proctor-store
  namespace: proctor
spec:
  accessModes: [ReadWriteOnce]
  resources:
    requests: {storage: 50Gi}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: proctor
  namespace: proctor
spec:
  # One store has one server.
  replicas: 1
  strategy: {type: Recreate}
  selector:
    matchLabels: {app.kubernetes.io/name: proctor}
  template:
    metadata:
      labels: {app.kubernetes.io/name: proctor}
    spec:
      serviceAccountName: proctor
      # A Service named proctor would otherwise set variables that begin with PROCTOR_.
      enableServiceLinks: false
      # Keep this above --drain, for which the server lets running checks finish after SIGTERM.
      terminationGracePeriodSeconds: 660
      securityContext:
        runAsNonRoot: true
        runAsUser: 61000
        runAsGroup: 61000
        fsGroup: 61000
        # Otherwise each start would open the store and its key to the group.
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: server
          image: proctor/server
          # Names under proctor/ are built locally. Once this names your own registry, use IfNotPresent.
          imagePullPolicy: Never
          command: [proctor, serve]
          args:
            - --listen=0.0.0.0:7878
            - --allow-host=proctor.proctor.svc
            - --policy=/etc/proctor/team.toml
            - --backend=kubernetes
            - --image=proctor/base
            - --jobs=32
            - --drain=10m
          env:
            - {name: PROCTOR_HOME, value: /var/lib/proctor/store}
          ports:
            - {name: http, containerPort: 7878}
          readinessProbe:
            httpGet: {path: /healthz, port: http}
          # A restart loses the running checks, so it waits long.
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            timeoutSeconds: 10
            failureThreshold: 12
          resources:
            requests: {cpu: "1", memory: 1Gi}
            limits: {memory: 2Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: store, mountPath: /var/lib/proctor}
            - {name: policy, mountPath: /etc/proctor, readOnly: true}
            - {name: tmp, mountPath: /tmp}
      volumes:
        - name: store
          persistentVolumeClaim: {claimName: proctor-store}
        - name: policy
          configMap: {name: proctor-policy}
        - name: tmp
          emptyDir: {}
---
apiVersion: v1
kind: Service
metadata:
  name: proctor
  namespace: proctor
spec:
  selector: {app.kubernetes.io/name: proctor}
  ports:
    - {name: http, port: 7878, targetPort: http}
---
# Any namespace may call the server, but the one in which checks and setup steps run.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: server
  namespace: proctor
spec:
  podSelector:
    matchLabels: {app.kubernetes.io/name: proctor}
  policyTypes: [Ingress]
  ingress:
    - from:
        - namespaceSelector:
            matchExpressions:
              - {key: kubernetes.io/metadata.name, operator: NotIn, values: [proctor-checks]}
      ports:
        - {port: http}
