apiVersion: apps/v1
kind: Deployment
metadata:
  name: svmserve-worker
spec:
  replicas: 2
  selector:
    matchLabels: {app: svmserve, role: worker}
  template:
    metadata:
      labels: {app: svmserve, role: worker}
    spec:
      automountServiceAccountToken: false
      # Kubernetes would otherwise set SVMSERVE_* variables of its own, named for the Service.
      enableServiceLinks: false
      terminationGracePeriodSeconds: 40
      securityContext: {runAsNonRoot: true, runAsUser: 10001, runAsGroup: 10001, fsGroup: 10001}
      containers:
        - name: worker
          image: svmserve:latest
          # Numba reads the image's compiled kernels only from a folder that it can write to.
          command:
            - sh
            - -c
            - cp -R /var/cache/svmserve/. /tmp/kernels && NUMBA_CACHE_DIR=/tmp/kernels exec svmserve worker
          envFrom:
            - configMapRef: {name: svmserve}
            - secretRef: {name: svmserve}
          env:
            - {name: SVMSERVE_WORKER_PROBES, value: /tmp}
          livenessProbe:
            exec:
              command: [sh, -c, "find /tmp/alive -mmin -1 | grep -q ."]
            initialDelaySeconds: 60
            timeoutSeconds: 5
          readinessProbe:
            exec:
              command: [sh, -c, "find /tmp/ready -mmin -1 | grep -q ."]
            timeoutSeconds: 5
          resources:
            requests: {cpu: "2", memory: 4Gi}
            limits: {memory: 4Gi}
          securityContext:
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: worker-tmp, mountPath: /tmp}
      volumes:
        # Uploads and large requests pass through here.
        - {name: worker-tmp, emptyDir: {sizeLimit: 20Gi}}
