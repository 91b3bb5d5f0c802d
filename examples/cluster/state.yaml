# The cluster's own state. recon keeps none.
tasks:
  - kind: S3Bucket
    name: ${{ var.bucket }}
    versioning: true
