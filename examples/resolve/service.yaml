AWSTemplateFormatVersion: 2010-09-09
Description: Work queues, and an archive in production.
Transform: AWS::LanguageExtensions

Parameters:
  Stage:
    Type: String
    AllowedValues: [dev, prod]
    Default: dev
  Lanes:
    Type: CommaDelimitedList
    Default: fast,slow

Mappings:
  Stages:
    dev: {RetentionSeconds: 3600}
    prod: {RetentionSeconds: 1209600}

Conditions:
  IsProd: !Equals [!Ref Stage, prod]

Resources:
  Fn::ForEach::Queues:
    - Lane
    - !Ref Lanes
    - Queue${Lane}:
        Type: AWS::SQS::Queue
        DeletionPolicy: Delete
        UpdateReplacePolicy: Delete
        Properties:
          QueueName: !Sub jobs-${Stage}-${Lane}
          MessageRetentionPeriod: !FindInMap [Stages, !Ref Stage, RetentionSeconds]
          KmsMasterKeyId: !If [IsProd, !ImportValue jobs-key, !Ref AWS::NoValue]

  Archive:
    Type: AWS::S3::Bucket
    Condition: IsProd
    Properties:
      BucketName: !Sub jobs-${AWS::AccountId}-${AWS::Region}

Outputs:
  FastQueue:
    Value: !GetAtt Queuefast.Arn
  Archive:
    Condition: IsProd
    Value: !Sub ${Archive.Arn}/done/*
    Export:
      Name: !Sub jobs-${Stage}-archive
