# Two stacks and a native IAM policy. Try it with: recon update -f examples/stacks --sandbox --yes
name: orders
region: us-east-1
variables:
  env: dev
tags:
  team: orders

tasks:
  - kind: Stack
    name: orders-storage
    template: templates/storage.yaml
    parameters:
      Env: ${{ var.env }}

  # Its template imports the dead-letter queue that orders-storage exports, which orders the two by itself.
  - kind: Stack
    name: orders-jobs
    template: templates/jobs.yaml
    parameters:
      Env: ${{ var.env }}
      WorkerRoleArn: ${{ IAMRole/orders-worker.arn }}

  - kind: IAMRole
    name: orders-worker
    assume_role_policy:
      Version: 2012-10-17
      Statement:
        - Effect: Allow
          Principal: {Service: ecs-tasks.amazonaws.com}
          Action: sts:AssumeRole

  - kind: IAMRolePolicy
    name: process-orders
    role: orders-worker
    policy_document:
      Version: 2012-10-17
      Statement:
        - Effect: Allow
          Action: [sqs:ReceiveMessage, sqs:DeleteMessage]
          Resource: ${{ Stack/orders-jobs.QueueArn }}
        - Effect: Allow
          Action: s3:PutObject
          Resource: ${{ Stack/orders-storage.BucketArn }}/*

outputs:
  queue_arn: ${{ Stack/orders-jobs.QueueArn }}
