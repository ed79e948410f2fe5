# Copy this out of the repository, fill it in, and apply it before deploy/kubernetes. The pods do not start without it.
apiVersion: v1
kind: Secret
metadata:
  name: svmserve
stringData:
  SVMSERVE_ADMIN_KEY: ""
  SVMSERVE_DATABASE_URL: postgresql://svmserve:PASSWORD@postgres.example.com/svmserve
  # Leave these two out where the pods have a role.
  AWS_ACCESS_KEY_ID: ""
  AWS_SECRET_ACCESS_KEY: ""
