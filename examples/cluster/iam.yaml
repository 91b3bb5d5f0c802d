defaults:
  IAMRole:
    assume_role_policy:
      Version: 2012-10-17
      Statement:
        - {Effect: Allow, Action: sts:AssumeRole, Principal: {Service: ec2.amazonaws.com}}

tasks:
  - {kind: IAMRole, name: demo-control-plane}
  - {kind: IAMInstanceProfile, name: demo-control-plane, role: demo-control-plane}
  - kind: IAMRolePolicy
    name: cluster
    role: demo-control-plane
    policy_document:
      Version: 2012-10-17
      Statement:
        - Effect: Allow
          Action: [s3:GetObject, s3:PutObject]
          Resource: ${{ S3Bucket/${{ var.bucket }}.arn }}/*
        - Effect: Allow
          Action: [sqs:ReceiveMessage, sqs:DeleteMessage]
          Resource: ${{ SQSQueue/demo-terminations.arn }}
        - Effect: Allow
          Action: autoscaling:CompleteLifecycleAction
          Resource: "*"
          Condition: {StringEquals: {aws:ResourceTag/cluster: demo}}

  - {kind: IAMRole, name: demo-nodes}
  - {kind: IAMInstanceProfile, name: demo-nodes, role: demo-nodes}
  - kind: IAMRolePolicy
    name: cluster
    role: demo-nodes
    policy_document:
      Version: 2012-10-17
      Statement:
        - Effect: Allow
          Action: s3:GetObject
          Resource: ${{ S3Bucket/${{ var.bucket }}.arn }}/nodes/*
