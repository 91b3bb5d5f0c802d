# Notice that a node is about to go reaches one queue, so that the control plane can drain it first.
defaults:
  LifecycleHook: {transition: autoscaling:EC2_INSTANCE_TERMINATING, heartbeat_timeout: 300, default_result: CONTINUE}

tasks:
  - {kind: LifecycleHook, name: drain, group: demo-nodes}
  - {kind: LifecycleHook, name: drain, group: demo-spot}

  - kind: SQSQueue
    name: demo-terminations
    message_retention_seconds: 300
    policy:
      Version: 2012-10-17
      Statement:
        - Effect: Allow
          Principal: {Service: events.amazonaws.com}
          Action: sqs:SendMessage
          Resource: ${{ SQSQueue/demo-terminations.arn }}
          Condition:
            ArnEquals:
              aws:SourceArn:
                - ${{ EventBridgeRule/demo-scale-in.arn }}
                - ${{ EventBridgeRule/demo-spot.arn }}
                - ${{ EventBridgeRule/demo-maintenance.arn }}

  - kind: EventBridgeRule
    name: demo-scale-in
    event_pattern: {source: [aws.autoscaling], detail-type: [EC2 Instance-terminate Lifecycle Action]}
  - {kind: EventBridgeTarget, name: queue, rule: demo-scale-in, arn: demo-terminations}

  - kind: EventBridgeRule
    name: demo-spot
    event_pattern: {source: [aws.ec2], detail-type: [EC2 Spot Instance Interruption Warning]}
  - {kind: EventBridgeTarget, name: queue, rule: demo-spot, arn: demo-terminations}

  - kind: EventBridgeRule
    name: demo-maintenance
    event_pattern: {source: [aws.health], detail-type: [AWS Health Event]}
  - {kind: EventBridgeTarget, name: queue, rule: demo-maintenance, arn: demo-terminations}
