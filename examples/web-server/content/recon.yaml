# The private bucket and the page in it. CloudFormation cannot upload, so this goes first, directly:
#   recon update -f examples/web-server/content --var bucket=NAME --yes
name: web-content
region: us-east-1
variables: {bucket: example-web-content}

tasks:
  - kind: S3Bucket
    name: ${{ var.bucket }}

  - kind: S3Object
    name: index.html
    bucket: ${{ var.bucket }}
    content_type: text/html
    content: |
      <!doctype html>
      <title>It works</title>
      <p>cfn-init fetched this page from a private bucket.</p>
