"""boto3 sessions and clients."""

from typing import Any

import boto3
import botocore.session
from botocore.config import Config
from botocore.credentials import AssumeRoleCredentialFetcher, CredentialProvider, DeferredRefreshableCredentials
from botocore.exceptions import BotoCoreError
from botocore.handlers import json_decode_template_body

from reconciler.engine.scheduler import THREADS_PER_LANE
from reconciler.targets.aws.client import explained
from reconciler.targets.aws.provider import AwsSettings

# botocore would re-send a create whose reply was lost, so its retries are off.
_CONFIG = Config(
    retries={"total_max_attempts": 1, "mode": "standard"},
    connect_timeout=10,
    read_timeout=60,
    max_pool_connections=2 * THREADS_PER_LANE,
    user_agent_extra="recon",
)


def open_session(settings: AwsSettings) -> Any:
    try:
        session = settings.session or boto3.Session(profile_name=settings.profile)
        return _assuming(session, settings.assume_role) if settings.assume_role else session
    except BotoCoreError as error:
        raise explained(error) from None


def make_client(session: Any, service: str, region: str) -> Any:
    try:
        client = session.client(service, region_name=region, config=_CONFIG)
    except (BotoCoreError, ValueError) as error:
        raise explained(error) from None
    if service == "cloudformation":  # botocore would parse a JSON template, and read the version 1.10 as 1.1
        client.meta.events.unregister("after-call.cloudformation.GetTemplate", json_decode_template_body)
    return client


def _assuming(source: Any, role_arn: str) -> Any:
    fetcher = AssumeRoleCredentialFetcher(
        source.client, source.get_credentials(), role_arn, {"RoleSessionName": "recon"}
    )

    class Assumed(CredentialProvider):
        METHOD = CANONICAL_NAME = "recon-assume-role"

        def load(self) -> Any:
            return DeferredRefreshableCredentials(fetcher.fetch_credentials, "assume-role")

    core = botocore.session.Session(
        profile=source.profile_name if source.profile_name in source.available_profiles else None
    )
    core.get_component("credential_provider").providers.insert(0, Assumed())
    return boto3.Session(botocore_session=core, region_name=source.region_name)
