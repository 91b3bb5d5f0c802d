tasks:
  - kind: S3Bucket
    name: ${{ var.bucket }}
    versioning: true
    lifecycle_rules:
      - {id: old-versions, noncurrent_expiration_days: 90}
