# A private cluster in three zones. The files of this folder merge into one manifest.
#
#   recon update -f examples/cluster --sandbox --yes
name: demo
region: us-east-1
tags: {cluster: demo}

variables:
  # These three are placeholders, which do for the sandbox. Put your own here.
  admin_cidr: 203.0.113.0/24      # who may reach the bastion and the API
  image: ami-0123456789abcdef0    # Amazon Linux, or another whose root device is /dev/xvda
  public_key: ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIAECAwQFBgcICQoLDA0ODxAREhMUFRYXGBkaGxwdHh8g
  # Bucket names are shared by all accounts.
  bucket: demo-state-${{ aws.account_id }}

outputs:
  api: ${{ NetworkLoadBalancer/demo-api.dns_name }}
  bastion: ${{ Instance/bastion.public_ip }}
  state_bucket: ${{ S3Bucket/${{ var.bucket }}.arn }}
  termination_queue: ${{ SQSQueue/demo-terminations.url }}
