"""The direct target's connection to AWS. boto3 is imported only once a call is to be made."""

from reconciler.targets.aws.naming import Api, Aws
from reconciler.targets.aws.provider import AwsCloud, AwsProvider, AwsSettings
from reconciler.targets.aws.replies import AwsError

__all__ = ["Api", "Aws", "AwsCloud", "AwsError", "AwsProvider", "AwsSettings"]
