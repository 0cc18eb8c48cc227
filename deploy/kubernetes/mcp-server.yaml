# Replicas of the MCP server that act as one at http://spawnguard:8080/mcp, in the
# image that deploy/Dockerfile builds. Make the secrets first, with a line for each user:
#
#	echo "alice: $(openssl rand -hex 32)" >tokens
#	kubectl create secret generic spawnguard --from-file=token=tokens --from-literal=state-password="$(openssl rand -hex 32)"
#
# To have people log in instead, drop SPAWNGUARD_TOKEN and add to args:
#
#	"--oidc-issuer", "https://login.example.com", "--oidc-audience", "https://mcp.example.com/mcp"
#
# For roots and limits by user, mount a ConfigMap and name its file with --policy, in
# place of --root and --allow. SIGHUP reloads it:
#
#	kubectl exec POD -- sh -c 'kill -HUP 1'
#
# Tokens cross the cluster's network in the clear unless you add --tls-cert and
# --tls-key, or a mesh that encrypts. For the state, the same goes for rediss://.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: spawnguard
spec:
  replicas: 3
  selector:
    matchLabels: { app: spawnguard }
  template:
    metadata:
      labels: { app: spawnguard }
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 65534
        runAsGroup: 65534
        fsGroup: 65534
        seccompProfile:
          type: RuntimeDefault
      containers:
        - name: server
          image: spawnguard
          imagePullPolicy: IfNotPresent
          command: ["spawnguard-mcp", "--http", "0.0.0.0:8080", "--http-host", "spawnguard,spawnguard.default.svc,spawnguard.default.svc.cluster.local"]
          args: ["--root", "/work", "--allow", "ls,cat,grep", "--journal-collector", "stderr"]
          env:
            - name: SPAWNGUARD_TOKEN
              valueFrom:
                secretKeyRef: { name: spawnguard, key: token }
            - name: STATE_PASSWORD
              valueFrom:
                secretKeyRef: { name: spawnguard, key: state-password }
            # This is --state, where no list of processes shows its password.
            - name: SPAWNGUARD_STATE
              value: redis://:$(STATE_PASSWORD)@spawnguard-state:6379
            - name: SPAWNGUARD_AUDIT_DIR
              value: /state
          ports:
            - { name: http, containerPort: 8080 }
          readinessProbe:
            httpGet: { path: /healthz, port: http }
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          resources:
            limits:
              memory: 1Gi
              cpu: "1"
          volumeMounts:
            - { name: work, mountPath: /work }
            - { name: state, mountPath: /state }
            - { name: tmp, mountPath: /tmp }
      volumes:
        # Put the volume that commands work in here. Every replica must see the same files.
        - { name: work, emptyDir: {} }
        # Each replica has its own journal. The cluster's logs get a copy of every record.
        - { name: state, emptyDir: {} }
        - { name: tmp, emptyDir: {} }
---
apiVersion: v1
kind: Service
metadata:
  name: spawnguard
spec:
  selector: { app: spawnguard }
  ports:
    - { name: http, port: 8080, targetPort: http }
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: spawnguard-state
spec:
  replicas: 1
  # Two stores at once would split the replicas.
  strategy: { type: Recreate }
  selector:
    matchLabels: { app: spawnguard-state }
  template:
    metadata:
      labels: { app: spawnguard-state }
    spec:
      automountServiceAccountToken: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 65534
        runAsGroup: 65534
        seccompProfile:
          type: RuntimeDefault
      containers:
        - name: valkey
          image: valkey/valkey:8
          command: ["valkey-server", "--save", "", "--requirepass", "$(STATE_PASSWORD)"]
          env:
            - name: STATE_PASSWORD
              valueFrom:
                secretKeyRef: { name: spawnguard, key: state-password }
          ports:
            - { name: valkey, containerPort: 6379 }
          readinessProbe:
            tcpSocket: { port: valkey }
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          resources:
            limits:
              memory: 256Mi
---
apiVersion: v1
kind: Service
metadata:
  name: spawnguard-state
spec:
  selector: { app: spawnguard-state }
  ports:
    - { name: valkey, port: 6379, targetPort: valkey }
---
# Whoever can write to the store can reach any user's jobs.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: spawnguard-state
spec:
  podSelector:
    matchLabels: { app: spawnguard-state }
  ingress:
    - from:
        - podSelector:
            matchLabels: { app: spawnguard }
