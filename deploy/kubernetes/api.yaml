apiVersion: apps/v1
kind: Deployment
metadata:
  name: svmserve-api
spec:
  replicas: 2
  selector:
    matchLabels: {app: svmserve, role: api}
  template:
    metadata:
      labels: {app: svmserve, role: api}
    spec:
      automountServiceAccountToken: false
      # Kubernetes would otherwise set SVMSERVE_* variables of its own, named for the Service.
      enableServiceLinks: false
      terminationGracePeriodSeconds: 40
      securityContext: {runAsNonRoot: true, runAsUser: 10001, runAsGroup: 10001, fsGroup: 10001}
      containers:
        - name: api
          image: svmserve:latest
          # Numba reads the image's compiled kernels only from a folder that it can write to.
          command:
            - sh
            - -c
            - cp -R /var/cache/svmserve/. /tmp/kernels && NUMBA_CACHE_DIR=/tmp/kernels exec svmserve serve --host 0.0.0.0 --port 8000 --no-trainer
          envFrom:
            - configMapRef: {name: svmserve}
            - secretRef: {name: svmserve}
          livenessProbe:
            httpGet: {path: /health, port: 8000}
            initialDelaySeconds: 30
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet: {path: /ready, port: 8000}
            periodSeconds: 5
            timeoutSeconds: 5
          resources:
            requests: {cpu: "1", memory: 1Gi}
            limits: {memory: 6Gi}
          securityContext:
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: api-tmp, mountPath: /tmp}
      volumes:
        # Uploads and large requests pass through here.
        - {name: api-tmp, emptyDir: {sizeLimit: 20Gi}}
---
apiVersion: v1
kind: Service
metadata:
  name: svmserve
spec:
  selector: {app: svmserve, role: api}
  ports:
    - {name: http, port: 80, targetPort: 8000}
