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
      initContainers:
        # Numba reads compiled kernels only from a folder that it can write to.
        - name: kernels
          image: svmserve:latest
          command: [cp, -R, /var/cache/svmserve/., /kernels]
          securityContext: &locked
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: kernels, mountPath: /kernels}
      containers:
        - name: worker
          image: svmserve:latest
          command: [svmserve, worker]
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
          securityContext: *locked
          volumeMounts:
            - {name: kernels, mountPath: /var/cache/svmserve}
            - {name: tmp, mountPath: /tmp}
      volumes:
        - {name: kernels, emptyDir: {}}
        # Uploads and large requests pass through here.
        - {name: tmp, emptyDir: {sizeLimit: 20Gi}}
