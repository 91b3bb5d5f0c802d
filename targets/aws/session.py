"""Sessions and clients."""

from contextlib import suppress
from functools import partial
from typing import Any

import botocore.session
from botocore.config import Config
from botocore.credentials import AssumeRoleCredentialFetcher, CredentialProvider, DeferredRefreshableCredentials
from botocore.exceptions import BotoCoreError, NoCredentialsError
from botocore.handlers import json_decode_template_body

from reconciler.engine.cloud import Memo
from reconciler.engine.scheduler import THREADS_PER_LANE
from reconciler.targets.aws.client import explained
from reconciler.targets.aws.models import model_loader
from reconciler.targets.aws.provider import AwsSettings
from reconciler.targets.aws.sifting import sift
from reconciler.targets.tls import loading_once

# botocore would re-send a create whose reply was lost, so its retries are off.
_CONFIG = Config(
    retries={"total_max_attempts": 1, "mode": "standard"},
    connect_timeout=10,
    read_timeout=60,
    max_pool_connections=2 * THREADS_PER_LANE,
    user_agent_extra="recon",
)


class Session:
    """The part of boto3.Session that recon uses, for when the caller brings none. It is quicker to import."""

    def __init__(self, profile: str | None = None, settings: Any = None) -> None:
        self.core = botocore.session.Session(settings, profile=profile)
        self.core.register_component("data_loader", model_loader())
        self.profile_name, self.get_credentials = profile, self.core.get_credentials

    @property
    def region_name(self) -> Any:
        return self.core.get_config_variable("region")

    def client(self, service: str, **options: Any) -> Any:
        return self.core.create_client(service, **options)


def open_session(settings: AwsSettings) -> Any:
    try:
        session = settings.session or Session(settings.profile)
        session.region_name  # noqa: B018 - reads the configuration, and so finds an unknown profile
        return _assuming(session, settings.assume_role, settings.named_region()) if settings.assume_role else session
    except BotoCoreError as error:
        raise explained(error) from None


def make_client(session: Any, service: str, region: str) -> Any:
    try:
        client = session.client(service, region_name=region, config=_CONFIG)
    except (BotoCoreError, ValueError) as error:
        raise explained(error) from None
    if service == "cloudformation":  # botocore would parse a JSON template, and read the version 1.10 as 1.1
        client.meta.events.unregister("after-call.cloudformation.GetTemplate", json_decode_template_body)
    if service == "iam":
        client.meta.events.register("before-parse.iam.GetAccountAuthorizationDetails", sift)
    return client


def share_tls(client: Any, once: Memo) -> None:
    """Give a session's clients the first one's TLS context. botocore still decides what is trusted."""
    with suppress(AttributeError, KeyError):  # there is no public way in, and a client without it is only slower
        options = client._endpoint.http_session._manager.connection_pool_kw
        options["ssl_context"] = once("tls", partial(loading_once, options["ssl_context"]))


def _assuming(source: Any, role_arn: str, region: str | None) -> Any:
    if not (credentials := source.get_credentials()):
        raise NoCredentialsError
    sts = partial(source.client, region_name=region)
    fetcher = AssumeRoleCredentialFetcher(sts, credentials, role_arn, {"RoleSessionName": "recon"})

    class Assumed(CredentialProvider):
        METHOD = CANONICAL_NAME = "recon-assume-role"

        def load(self) -> Any:
            return DeferredRefreshableCredentials(fetcher.fetch_credentials, "assume-role")

    session = Session(None if source.profile_name == "default" else source.profile_name)
    session.core.set_config_variable("region", source.region_name)
    session.core.get_component("credential_provider").providers.insert(0, Assumed())
    return session
