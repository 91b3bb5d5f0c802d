"""What Ref and Fn::GetAtt give for common resource types, where the template's own values decide it.

`${Name}` is a property, or one of Partition, Region, Account and URLSuffix. `${Name=x}` has a default,
`${Name|lower}` is stored in lower case, and `${-Name}` says that the form holds only without that property.
"""

import re
from functools import lru_cache
from typing import NamedTuple

PSEUDO_NAMES = {
    "Partition": "AWS::Partition",
    "Region": "AWS::Region",
    "Account": "AWS::AccountId",
    "URLSuffix": "AWS::URLSuffix",
}


class Slot(NamedTuple):
    name: str
    default: str | None
    lower: bool
    absent: bool


@lru_cache(maxsize=512)
def pieces(form: str) -> tuple[str | Slot, ...]:
    split = re.split(r"\$\{([^{}]*)\}", form)
    return tuple(_slot(piece) if index % 2 else piece for index, piece in enumerate(split) if piece)


def _slot(text: str) -> Slot:
    name, has_default, default = text.removeprefix("-").removesuffix("|lower").partition("=")
    return Slot(name, default if has_default else None, text.endswith("|lower"), text.startswith("-"))


def _arn(service: str, rest: str) -> str:
    return f"arn:${{Partition}}:{service}:${{Region}}:${{Account}}:{rest}"


def _iam(rest: str) -> str:
    return f"arn:${{Partition}}:iam::${{Account}}:{rest}"


def _echo(*names: str) -> dict[str, str]:
    return {name: f"${{{name}}}" for name in names}


_QUEUE_URL = "https://sqs.${Region}.${URLSuffix}/${Account}/${QueueName}"
_TOPIC = _arn("sns", "${TopicName}")
_STATE_MACHINE = _arn("states", "stateMachine:${StateMachineName}")
_POLICY = _iam("policy${Path=/}${ManagedPolicyName}")
_TABLE = {"Ref": "${TableName}", "Arn": _arn("dynamodb", "table/${TableName}")}

FORMS: dict[str, dict[str, str]] = {
    "AWS::ApiGateway::Stage": {"Ref": "${StageName}"},
    "AWS::ApiGatewayV2::Stage": {"Ref": "${StageName}"},
    "AWS::Athena::WorkGroup": {"Ref": "${Name}"},
    "AWS::AutoScaling::AutoScalingGroup": {"Ref": "${AutoScalingGroupName}"},
    "AWS::AutoScaling::LaunchConfiguration": {"Ref": "${LaunchConfigurationName}"},
    "AWS::CloudTrail::Trail": {"Ref": "${TrailName}", "Arn": _arn("cloudtrail", "trail/${TrailName}")},
    "AWS::CloudWatch::Alarm": {"Ref": "${AlarmName}", "Arn": _arn("cloudwatch", "alarm:${AlarmName}")},
    "AWS::CloudWatch::Dashboard": {"Ref": "${DashboardName}"},
    "AWS::CodeBuild::Project": {"Ref": "${Name}", "Arn": _arn("codebuild", "project/${Name}")},
    "AWS::CodeCommit::Repository": {"Name": "${RepositoryName}", "Arn": _arn("codecommit", "${RepositoryName}")},
    "AWS::CodeDeploy::Application": {"Ref": "${ApplicationName}"},
    "AWS::CodePipeline::Pipeline": {"Ref": "${Name}"},
    "AWS::Config::ConfigRule": {"Ref": "${ConfigRuleName}"},
    "AWS::DynamoDB::GlobalTable": _TABLE,
    "AWS::DynamoDB::Table": _TABLE,
    "AWS::EC2::Instance": _echo("AvailabilityZone"),
    "AWS::EC2::KeyPair": {"Ref": "${KeyName}"},
    "AWS::EC2::SecurityGroup": _echo("VpcId"),
    "AWS::EC2::Subnet": _echo("AvailabilityZone", "AvailabilityZoneId", "CidrBlock", "VpcId"),
    "AWS::EC2::VPC": _echo("CidrBlock"),
    "AWS::ECR::Repository": {
        "Ref": "${RepositoryName}",
        "Arn": _arn("ecr", "repository/${RepositoryName}"),
        "RepositoryUri": "${Account}.dkr.ecr.${Region}.${URLSuffix}/${RepositoryName}",
    },
    "AWS::ECS::Cluster": {"Ref": "${ClusterName}", "Arn": _arn("ecs", "cluster/${ClusterName}")},
    "AWS::ECS::Service": {"Name": "${ServiceName}"},
    "AWS::EKS::Cluster": {"Ref": "${Name}", "Arn": _arn("eks", "cluster/${Name}")},
    "AWS::ElasticLoadBalancing::LoadBalancer": {"Ref": "${LoadBalancerName}"},
    "AWS::ElasticLoadBalancingV2::LoadBalancer": {"LoadBalancerName": "${Name}"},
    "AWS::ElasticLoadBalancingV2::TargetGroup": {"TargetGroupName": "${Name}"},
    "AWS::Events::EventBus": {"Ref": "${Name}", "Name": "${Name}", "Arn": _arn("events", "event-bus/${Name}")},
    "AWS::Events::Rule": {"Ref": "${-EventBusName}${Name}", "Arn": _arn("events", "rule/${-EventBusName}${Name}")},
    "AWS::Glue::Job": {"Ref": "${Name}"},
    "AWS::IAM::Group": {"Ref": "${GroupName}", "Arn": _iam("group${Path=/}${GroupName}")},
    "AWS::IAM::InstanceProfile": {
        "Ref": "${InstanceProfileName}",
        "Arn": _iam("instance-profile${Path=/}${InstanceProfileName}"),
    },
    "AWS::IAM::ManagedPolicy": {"Ref": _POLICY, "PolicyArn": _POLICY},
    "AWS::IAM::Role": {"Ref": "${RoleName}", "Arn": _iam("role${Path=/}${RoleName}")},
    "AWS::IAM::User": {"Ref": "${UserName}", "Arn": _iam("user${Path=/}${UserName}")},
    "AWS::Kinesis::Stream": {"Ref": "${Name}", "Arn": _arn("kinesis", "stream/${Name}")},
    "AWS::KinesisFirehose::DeliveryStream": {
        "Ref": "${DeliveryStreamName}",
        "Arn": _arn("firehose", "deliverystream/${DeliveryStreamName}"),
    },
    "AWS::KMS::Alias": {"Ref": "${AliasName}"},
    "AWS::Lambda::Function": {"Ref": "${FunctionName}", "Arn": _arn("lambda", "function:${FunctionName}")},
    "AWS::Logs::LogGroup": {"Ref": "${LogGroupName}", "Arn": _arn("logs", "log-group:${LogGroupName}:*")},
    "AWS::Logs::LogStream": {"Ref": "${LogStreamName}"},
    "AWS::RDS::DBCluster": {
        "Ref": "${DBClusterIdentifier|lower}",
        "DBClusterArn": _arn("rds", "cluster:${DBClusterIdentifier|lower}"),
    },
    "AWS::RDS::DBInstance": {
        "Ref": "${DBInstanceIdentifier|lower}",
        "DBInstanceArn": _arn("rds", "db:${DBInstanceIdentifier|lower}"),
    },
    "AWS::RDS::DBSubnetGroup": {"Ref": "${DBSubnetGroupName|lower}"},
    "AWS::Redshift::Cluster": {"Ref": "${ClusterIdentifier|lower}"},
    "AWS::Route53::RecordSet": {"Ref": "${Name}"},
    "AWS::S3::Bucket": {
        "Ref": "${BucketName}",
        "Arn": "arn:${Partition}:s3:::${BucketName}",
        "DomainName": "${BucketName}.s3.${URLSuffix}",
        "DualStackDomainName": "${BucketName}.s3.dualstack.${Region}.${URLSuffix}",
        "RegionalDomainName": "${BucketName}.s3.${Region}.${URLSuffix}",
    },
    "AWS::SNS::Topic": {"Ref": _TOPIC, "TopicArn": _TOPIC, **_echo("TopicName")},
    "AWS::SQS::Queue": {
        "Ref": _QUEUE_URL,
        "QueueUrl": _QUEUE_URL,
        "Arn": _arn("sqs", "${QueueName}"),
        **_echo("QueueName"),
    },
    "AWS::SSM::Document": {"Ref": "${Name}"},
    "AWS::SSM::Parameter": {"Ref": "${Name}", **_echo("Type", "Value")},
    "AWS::StepFunctions::StateMachine": {"Ref": _STATE_MACHINE, "Arn": _STATE_MACHINE, "Name": "${StateMachineName}"},
}
