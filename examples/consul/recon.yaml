# A service's identity in AWS and in Consul, side by side. To try it with no account and no cluster:
#
#   recon update -f examples/consul --sandbox --yes
name: shop
region: us-east-1
variables:
  env: prod

tasks:
  - kind: ConsulPolicy
    name: web-config
    description: Reads the shop's settings, and writes its own
    rules: |
      key_prefix "shop/${{ var.env }}/" {
        policy = "read"
      }
      key_prefix "shop/${{ var.env }}/web/" {
        policy = "write"
      }

  - kind: ConsulRole
    name: web
    policies: [web-config]
    service_identities:
      - service_name: web

  - kind: ConsulToken
    name: web
    roles: [web]

  # A token with rules of its own. Here every name is a prefix.
  - kind: ACL
    name: backups
    rules:
      - {key: "", policy: read}
      - {key: private, policy: deny}
      - {operator: read}

  - kind: IAMRole
    name: shop-${{ var.env }}-web
    assume_role_policy:
      Version: 2012-10-17
      Statement:
        - Effect: Allow
          Principal: {Service: ec2.amazonaws.com}
          Action: sts:AssumeRole
    tags:
      consul-token: ${{ ConsulToken/web.id }}   # the accessor, which is no secret

outputs:
  role_arn: ${{ IAMRole/shop-${{ var.env }}-web.arn }}
  web_token: ${{ ConsulToken/web.secret }}      # recon outputs --show-secrets
  backup_token: ${{ ACL/backups.secret }}
