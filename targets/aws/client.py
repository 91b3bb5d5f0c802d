"""Calls to one AWS service, with recon's rules for retrying in place of botocore's."""

import logging
import time
from collections.abc import Callable, Mapping
from contextvars import ContextVar
from typing import Any, NamedTuple

from botocore import exceptions as botocore_errors
from botocore.parsers import ResponseParserError

from reconciler.engine.failures import Denied, Unclear
from reconciler.engine.run import Run
from reconciler.errors import ReconError
from reconciler.targets.aws.actions import iam_action
from reconciler.targets.aws.replies import DENIED, THROTTLED, AwsError, seconds_to_pass
from reconciler.targets.aws.wire_logs import without_wire_logs
from reconciler.targets.pacer import Pacer
from reconciler.targets.retries import FAULT_SECONDS, THROTTLED_SECONDS, Retries

log = logging.getLogger("reconciler.aws")

_READS = ("get_", "list_", "describe_", "head_", "validate_")
_REMOVALS = ("delete_", "detach_", "remove_", "revoke_", "disassociate_", "release_", "terminate_", "deregister_")
_MAKERS = ("create_", "allocate_", "run_", "import_", "execute_")
_UNREACHABLE_SECONDS = 2
LOST_REPLY_PATIENCE = 10
"""How long to look for something whose create got no reply, before creating it again."""
_REFUSED_PATIENCE = 2
_last_status = ContextVar("last_status", default=0)


def _note_status(response_dict: Mapping[str, Any], **_: Any) -> None:
    """botocore's error for a body that it cannot parse does not have the status."""
    _last_status.set(response_dict["status_code"])


class _Setback(NamedTuple):
    error: ReconError
    seconds: float = 0
    """How long it may take to pass."""
    patience: int = 0
    """Not 0 if the call may have taken effect all the same."""


class Client:
    """`client.create_vpc(...)` is boto3's call, and raises only ReconError.

    Reads and writes that are safe to repeat are retried. A create is not: it raises Unclear, and the engine looks.
    Removing something that is not there succeeds.
    """

    def __init__(self, run: Run, boto_client: Any) -> None:
        self._run, self._boto = run, boto_client
        boto_client.meta.events.register("before-parse", _note_status, unique_id="recon-status")
        self._pacer = Pacer(run.sleep)
        self._reached = False
        self._sleep: Callable[[float], None] = run.sleep
        self._before_write: Callable[[], None] = run.before_write

    def __getattr__(self, operation: str) -> Callable[..., Any]:
        return lambda **request: self.call(operation, request)

    @property
    def is_aws(self) -> bool:
        """Whether the endpoint is Amazon's own, rather than an emulator or a compatible service."""
        return str(self._boto.meta.endpoint_url).rstrip("/").endswith((".amazonaws.com", ".amazonaws.com.cn"))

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

    def unstoppable(self) -> "Client":
        """A client for cleaning up, which works even once the run has stopped."""
        twin = Client(self._run, self._boto)
        twin._sleep, twin._before_write, twin._pacer = time.sleep, lambda: None, Pacer(time.sleep)
        return twin

    def call(
        self, operation: str, request: Mapping[str, Any], repeatable: bool | None = None, missing_ok: bool = False
    ) -> Any:
        reading, removing = operation.startswith(_READS), operation.startswith(_REMOVALS)
        if repeatable is None:
            repeatable = not operation.startswith(_MAKERS) or operation.endswith("_tags")
        retries = Retries(self._sleep, self._run.tell)
        doubt = 0  # the longest patience that an earlier try of this write has earned
        while True:
            sent = self._pacer.wait_turn()
            self._sleep(0) if reading else self._before_write()
            outcome = self._try(operation, request, sent)
            if not isinstance(outcome, _Setback):
                return outcome
            # All raised out here, so that botocore's exception, which may quote a secret, is not chained.
            error, seconds, patience = outcome
            if isinstance(error, AwsError) and not seconds:
                if error.is_missing and (removing or missing_ok):
                    return {}
                seconds = seconds_to_pass(error, request, removing, self._run.made)
                if doubt and not seconds:  # perhaps a clash with our own first try
                    raise Unclear(str(error), LOST_REPLY_PATIENCE if "Exists" in error.code else 0)
            if patience and not repeatable:
                raise Unclear(error.problems[0].message, patience)
            if patience == doubt == LOST_REPLY_PATIENCE:
                raise Unclear(error.problems[0].message)
            doubt = 0 if reading else max(doubt, patience)
            retries.pause_or_raise(error, seconds)

    def _try(self, operation: str, request: Mapping[str, Any], sent: float) -> Any:
        """The reply, or a _Setback."""
        meta = self._boto.meta
        action = iam_action(meta.service_model.service_name, meta.method_to_api_mapping[operation])
        try:
            with without_wire_logs():
                reply = getattr(type(self._boto), operation)(self._boto, **request)
        except botocore_errors.ClientError as caught:
            self._reached = True
            if caught.operation_name.startswith("AssumeRole"):  # botocore was fetching the credentials for this call
                return _Setback(_not_assumed(caught.operation_name, caught.response.get("Error", {})))
            return self._refused(action, caught.response, sent)
        except botocore_errors.SSLError as caught:  # before any call has worked, it is the certificate
            passing = (FAULT_SECONDS, LOST_REPLY_PATIENCE) if self._reached else ()
            return _Setback(ReconError(f"{action} failed: {caught}"), *passing)
        except botocore_errors.ConnectionError as caught:
            error = ReconError(f"{action} failed: {caught}", remedy="Check the network and AWS_ENDPOINT_URL.")
            return _Setback(error, FAULT_SECONDS if self._reached else _UNREACHABLE_SECONDS)
        except (botocore_errors.HTTPClientError, botocore_errors.IncompleteReadError, ResponseParserError) as caught:
            unreadable = f"HTTP {_last_status.get()} with a body that could not be read"
            said = unreadable if isinstance(caught, ResponseParserError) else f"no reply: {caught}"
            return _Setback(ReconError(f"{action} got {said}"), FAULT_SECONDS, LOST_REPLY_PATIENCE)
        except (botocore_errors.BotoCoreError, ValueError) as caught:
            return _Setback(explained(caught, action))
        self._reached = True
        self._pacer.accepted()
        log.debug("%s took %.0f ms", action, (time.monotonic() - sent) * 1000)
        return reply

    def _refused(self, action: str, response: Any, sent: float) -> _Setback:
        detail, status = response.get("Error", {}), response.get("ResponseMetadata", {}).get("HTTPStatusCode", 0)
        refusal = AwsError(action, detail.get("Code") or "", detail.get("Message") or "")
        if refusal.code in THROTTLED or status == 429:
            self._pacer.throttled(sent)
            return _Setback(refusal, THROTTLED_SECONDS)
        if refusal.code in DENIED:
            return _Setback(_denial(action, refusal))
        if (status >= 500 and status != 501) or refusal.code == "RequestTimeout":
            return _Setback(refusal, FAULT_SECONDS, _REFUSED_PATIENCE if status == 503 else LOST_REPLY_PATIENCE)
        return _Setback(refusal)


def _denial(action: str, refusal: AwsError) -> Denied:
    said = f" ({refusal.message[:400]})" if "not authorized" in refusal.message else ""
    return Denied(f"access denied to {action}{said}", remedy="`recon permissions` prints what this manifest needs.")


def _not_assumed(operation: str, detail: Mapping[str, Any]) -> ReconError:
    message = f"sts:{operation} failed: {detail.get('Code')}: {detail.get('Message')}"
    return ReconError(message, remedy="Check the role's ARN, and that it trusts these credentials.")


def explained(error: Exception, action: str = "") -> ReconError:
    if isinstance(error, botocore_errors.NoCredentialsError):
        return ReconError("found no AWS credentials", remedy="Set AWS_PROFILE or pass --profile; or try --sandbox.")
    return ReconError(f"{action} failed: {error}" if action else str(error))
