AWSTemplateFormatVersion: "2010-09-09"
Description: The queue of orders to process
Parameters:
  Env:
    Type: String
    AllowedValues: [dev, prod]
  WorkerRoleArn:
    Type: String
Conditions:
  IsProd: !Equals [!Ref Env, prod]
Resources:
  Jobs:
    Type: AWS::SQS::Queue
    Properties:
      QueueName: !Sub orders-jobs-${Env}
      VisibilityTimeout: !If [IsProd, 300, 30]
      RedrivePolicy:
        maxReceiveCount: 5
        deadLetterTargetArn:
          Fn::ImportValue: !Sub orders-${Env}-dead-letters
  WorkerRole:
    Type: AWS::SSM::Parameter
    Properties:
      Name: !Sub /orders/${Env}/worker-role
      Type: String
      Value: !Ref WorkerRoleArn
Outputs:
  QueueArn:
    Value: !GetAtt Jobs.Arn
