# One confined command, in the image that deploy/Dockerfile builds. The pod meets
# the "restricted" Pod Security Standard.
apiVersion: batch/v1
kind: Job
metadata:
  name: spawnguard-example
spec:
  backoffLimit: 0
  template:
    spec:
      restartPolicy: Never
      automountServiceAccountToken: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 65534
        runAsGroup: 65534
        fsGroup: 65534
        seccompProfile:
          type: RuntimeDefault
      containers:
        - name: command
          image: spawnguard
          imagePullPolicy: IfNotPresent
          # --require fails the job on a node without Landlock.
          command: ["spawnguard", "run", "--env-all", "--require", "seccomp,landlock", "--timeout", "10m", "--"]
          args: ["sh", "-c", "echo confined > result && cat result"]
          workingDir: /work
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          # A container's cgroup is read-only, so its limits are set here.
          resources:
            limits:
              memory: 512Mi
              cpu: 500m
          volumeMounts:
            - { name: work, mountPath: /work }
            - { name: tmp, mountPath: /tmp }
      volumes:
        - { name: work, emptyDir: {} }
        - { name: tmp, emptyDir: {} }
