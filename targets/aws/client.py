"""Calls to one AWS service, with recon's rules for retrying in place of botocore's."""

import logging
import random
import time
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

from botocore import exceptions as botocore_errors

from reconciler.engine.failures import Denied, Unclear
from reconciler.engine.run import Run
from reconciler.errors import ReconError
from reconciler.targets.aws.actions import iam_action
from reconciler.targets.aws.pacer import Pacer
from reconciler.targets.aws.replies import DENIED, THROTTLED, AwsError, seconds_to_pass

log = logging.getLogger("reconciler.aws")

_READS = ("get_", "list_", "describe_", "head_", "validate_")
_REMOVALS = ("delete_", "detach_", "remove_", "revoke_", "disassociate_", "release_", "terminate_", "deregister_")
_MAKERS = ("create_", "allocate_", "run_", "import_", "execute_")
_THROTTLED_SECONDS = 600
_FAULT_SECONDS = 30
_UNREACHABLE_SECONDS = 2
LOST_REPLY_PATIENCE = 10
"""How long to look for something whose create got no reply, before creating it again."""
_REFUSED_PATIENCE = 2


class Client:
    """`client.create_vpc(...)` is boto3's call, and raises only ReconError.

    Reads and writes that are safe to repeat are retried. A create is not: it raises Unclear, and the engine looks.
    Removing something that is not there succeeds.
    """

    def __init__(self, run: Run, boto_client: Any) -> None:
        self._run, self._boto = run, boto_client
        self._pacer = Pacer(run.sleep)
        self._reached = False

    def __getattr__(self, operation: str) -> Callable[..., Any]:
        return lambda **request: self.call(operation, request)

    def named_create(self, operation: str, **request: Any) -> Any:
        """A create that the service itself refuses, or ignores, the second time. It is retried without looking."""
        return self.call(operation, request, repeatable=True)

    def optional(self, operation: str, **request: Any) -> Any:
        """A read that gives {} where the service says that there is no such thing."""
        return self.call(operation, request, missing_ok=True)

    def pages(self, operation: str, key: str, **request: Any) -> list[Any]:
        """The items under `key` on every page. Set the page size in the request."""
        return [item for page in self.paged(operation, **request) for item in page.get(key, ())]

    def paged(self, operation: str, **request: Any) -> list[Any]:
        if self._boto.can_paginate(operation):
            setattr(self._boto, operation, getattr(self, operation))  # the paginator calls this attribute
            return list(self._boto.get_paginator(operation).paginate(**request))
        pages = [self.call(operation, request)]
        while token := pages[-1].get("NextToken"):
            pages.append(self.call(operation, {**request, "NextToken": token}))
        return pages

    def call(
        self, operation: str, request: Mapping[str, Any], repeatable: bool = False, missing_ok: bool = False
    ) -> Any:
        send = partial(getattr(type(self._boto), operation), self._boto, **request)
        action = iam_action(
            self._boto.meta.service_model.service_name, self._boto.meta.method_to_api_mapping[operation]
        )
        reading, removing = operation.startswith(_READS), operation.startswith(_REMOVALS)
        repeatable = repeatable or not operation.startswith(_MAKERS)
        first_failure: dict[float, float] = {}
        may_have_happened = reply_was_lost = False
        pause = 0.05
        while True:
            sent = self._pacer.wait_turn()
            self._run.sleep() if reading else self._run.before_write()
            patience = 0
            try:
                reply = send()
            except botocore_errors.ClientError as caught:
                self._reached = True
                detail = caught.response.get("Error", {})
                refusal = AwsError(action, detail.get("Code", ""), detail.get("Message", ""))
                status = caught.response.get("ResponseMetadata", {}).get("HTTPStatusCode", 0)
                error: ReconError = refusal
                if refusal.code in THROTTLED or status == 429:
                    self._pacer.throttled(sent)
                    seconds: float = _THROTTLED_SECONDS
                elif refusal.code in DENIED:
                    error, seconds = _denial(action, refusal), 0
                elif refusal.is_missing and (removing or missing_ok):
                    return {}
                elif (status >= 500 and status != 501) or refusal.code == "RequestTimeout":
                    seconds, patience = _FAULT_SECONDS, _REFUSED_PATIENCE if status == 503 else LOST_REPLY_PATIENCE
                elif not (seconds := seconds_to_pass(refusal, request, removing, self._run.made)) and may_have_happened:
                    error = Unclear(str(refusal))  # perhaps a clash with our own first try
            except botocore_errors.SSLError as caught:
                error, seconds = ReconError(f"{action} failed: {caught}"), _FAULT_SECONDS if self._reached else 0
                patience = LOST_REPLY_PATIENCE if self._reached else 0
            except botocore_errors.ConnectionError as caught:
                error = ReconError(f"{action} failed: {caught}", remedy="Check the network and AWS_ENDPOINT_URL.")
                seconds = _FAULT_SECONDS if self._reached else _UNREACHABLE_SECONDS
            except (botocore_errors.HTTPClientError, botocore_errors.IncompleteReadError) as caught:
                error = ReconError(f"{action} got no reply: {caught}")
                seconds, patience = _FAULT_SECONDS, LOST_REPLY_PATIENCE
            except botocore_errors.BotoCoreError as caught:
                error, seconds = explained(caught, action), 0
            else:
                self._reached = True
                self._pacer.accepted()
                log.debug("%s took %.0f ms", action, (time.monotonic() - sent) * 1000)
                return reply
            # Raised out here, so that botocore's exception, which may quote a secret, is not chained to it.
            if patience and (not repeatable or (reply_was_lost and patience == LOST_REPLY_PATIENCE)):
                raise Unclear(error.problems[0].message, 0 if repeatable else patience)
            may_have_happened |= bool(patience) and not reading
            reply_was_lost |= patience == LOST_REPLY_PATIENCE and not reading
            now = time.monotonic()
            if now - first_failure.setdefault(seconds, now) >= seconds:
                raise error
            log.debug("%s will be tried again", action)
            self._run.sleep(pause * random.uniform(0.5, 1))
            pause = min(pause * 2, 4)


def _denial(action: str, refusal: AwsError) -> Denied:
    said = f" ({refusal.message[:400]})" if "not authorized" in refusal.message else ""
    return Denied(f"access denied to {action}{said}", remedy="`recon permissions` prints what this manifest needs.")


def explained(error: Exception, action: str = "") -> ReconError:
    if isinstance(error, botocore_errors.NoCredentialsError):
        return ReconError("found no AWS credentials", remedy="Set AWS_PROFILE or pass --profile; or try --sandbox.")
    return ReconError(f"{action} failed: {error}" if action else str(error))
