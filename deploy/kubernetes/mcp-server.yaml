# Replicas of the MCP server at http://spawnguard:8080/mcp, in the image that
# deploy/Dockerfile builds. Make the token first:
#
#	kubectl create secret generic spawnguard --from-literal=token="$(openssl rand -hex 32)"
#
# Tokens cross the cluster's network in the clear unless you add --tls-cert and
# --tls-key, or a mesh that encrypts.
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
          args: ["--root", "/work", "--allow", "ls,cat,grep"]
          env:
            - name: SPAWNGUARD_TOKEN
              valueFrom:
                secretKeyRef: { name: spawnguard, key: token }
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
        # Put the volume that commands should read here.
        - { name: work, emptyDir: {} }
        - { name: state, emptyDir: {} }
        - { name: tmp, emptyDir: {} }
---
apiVersion: v1
kind: Service
metadata:
  name: spawnguard
spec:
  selector: { app: spawnguard }
  # A session, with its registrations and jobs, lives in one replica.
  sessionAffinity: ClientIP
  ports:
    - { name: http, port: 8080, targetPort: http }
