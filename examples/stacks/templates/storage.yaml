AWSTemplateFormatVersion: "2010-09-09"
Description: Where receipts and failed jobs are kept
Parameters:
  Env:
    Type: String
    AllowedValues: [dev, prod]
Resources:
  Receipts:
    Type: AWS::S3::Bucket
    Properties:
      BucketName: !Sub orders-receipts-${Env}-${AWS::AccountId}
  DeadLetters:
    Type: AWS::SQS::Queue
    Properties:
      QueueName: !Sub orders-dead-letters-${Env}
      MessageRetentionPeriod: 1209600
Outputs:
  BucketArn:
    Value: !GetAtt Receipts.Arn
  DeadLetterArn:
    Value: !GetAtt DeadLetters.Arn
    Export:
      Name: !Sub orders-${Env}-dead-letters
