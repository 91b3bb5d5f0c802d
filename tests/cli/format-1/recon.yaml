name: shop
region: us-east-1
tasks:
  - kind: IAMRole
    name: web
    assume_role_policy:
      Statement: {Effect: Allow, Principal: {Service: ec2.amazonaws.com}, Action: sts:AssumeRole}
  - kind: IAMRolePolicy
    name: read
    role: web
    policy_document:
      Version: 2012-10-17
      Statement: {Effect: Allow, Action: s3:GetObject, Resource: "*"}
