apiVersion: v1
kind: ConfigMap
metadata:
  name: svmserve
data:
  SVMSERVE_MODELS: s3://my-bucket/models
  SVMSERVE_UPLOADS: s3://my-bucket/uploads
  AWS_REGION: us-east-1
