name: shop
region: us-east-1
tags: {team: platform}
variables: {env: prod}

tasks:
  - kind: IAMRole
    name: shop-${{ var.env }}-nodes
    description: What the shop's servers may do
    assume_role_policy: !file policies/ec2-trust.json

  - kind: IAMInstanceProfile
    name: shop-${{ var.env }}-nodes
    role: shop-${{ var.env }}-nodes

  - kind: IAMPolicy
    name: shop-${{ var.env }}-read-config
    policy_document:
      Version: 2012-10-17
      Statement:
        - Effect: Allow
          Action: ssm:GetParameter
          Resource: arn:${{ aws.partition }}:ssm:${{ aws.region }}:${{ aws.account_id }}:parameter/shop/*

  - kind: IAMRolePolicy
    name: write-logs
    role: shop-${{ var.env }}-nodes
    external_policies:
      - shop-${{ var.env }}-read-config
    policy_document:
      Version: 2012-10-17
      Statement:
        - Effect: Allow
          Action: s3:PutObject
          Resource: arn:aws:s3:::shop-logs/${aws:userid}/*

outputs:
  role_arn: ${{ IAMRole/shop-${{ var.env }}-nodes.arn }}
