"""What an error from AWS means for the caller."""

import re
from collections.abc import Collection, Mapping
from typing import Any

from reconciler.engine.failures import ServiceError
from reconciler.engine.references import texts

THROTTLED = frozenset(
    {
        "Throttling", "ThrottlingException", "ThrottledException", "RequestThrottled", "RequestThrottledException",
        "RequestLimitExceeded", "TooManyRequestsException", "SlowDown", "PriorRequestNotComplete", "TooManyUpdates",
    }
)  # fmt: skip
DENIED = frozenset({"AccessDenied", "AccessDeniedException", "UnauthorizedOperation", "AuthorizationError", "403"})

# Refusals that pass once the service has finished other work, and how long that may take.
_BUSY_SECONDS = {
    "ConcurrentModification": 60,
    "ConcurrentModificationException": 60,
    "OperationAborted": 60,
    "ResourceContention": 60,
    "AWS.SimpleQueueService.QueueDeletedRecently": 90,
    "QueueDeletedRecently": 90,
    "ScalingActivityInProgress": 300,
}
_LINGERING_USE = frozenset({"DependencyViolation", "ResourceInUse", "InvalidIPAddress.InUse", "VolumeInUse"})
_LINGERING_SECONDS = 600
_VISIBILITY_SECONDS = 120

_MISSING = re.compile(r"^NoSuch|NotFound|NonExistent|DoesNotExist|^404$|^Gateway\.NotAttached$")
_MISSING_IN_AUTO_SCALING = re.compile(r"(name|Group .*) not found|No (Lifecycle Hook|warm pool) found")
"""It has no code for a missing thing: these are ValidationErrors."""
_UNSEEN = re.compile(
    r"does not exist|cannot be assumed|not (?:been )?found|unable to publish test message", re.IGNORECASE
)
_UNSEEN_PRINCIPAL = re.compile(r"invalid principal|invalid value for the parameter policy", re.IGNORECASE)
_UNSEEN_PROFILE = re.compile(r"invalid iam instance profile|has no associated iam roles", re.IGNORECASE)
_EC2_ID = re.compile(r"\b[a-z]+-[0-9a-f]{8,17}\b")
_ARN = re.compile(r'arn:[^"\s]+')


class AwsError(ServiceError):
    def __init__(self, action: str, code: str, message: str) -> None:
        super().__init__(f"{action} failed: {code}: {message}")
        self.action, self.code, self.message = action, code, message

    @property
    def is_missing(self) -> bool:
        if self.action.startswith("autoscaling:") and self.code == "ValidationError":
            return bool(_MISSING_IN_AUTO_SCALING.search(self.message))
        return bool(_MISSING.search(self.code)) and not self.is_address_held

    @property
    def is_address_held(self) -> bool:
        """An address stays tied to a deleted NAT gateway's interface for a while, and EC2 says so in two odd ways."""
        is_forbidden = self.code == "AuthFailure" and "permission to access" in self.message
        return self.action == "ec2:ReleaseAddress" and (is_forbidden or self.code.startswith("InvalidNetworkInterface"))


def seconds_to_pass(error: AwsError, request: Mapping[str, Any], removing: bool, made: Collection[str]) -> float:
    """How long a refusal may take to pass by itself: 0 for a permanent one."""
    if removing and error.code in _LINGERING_USE:
        return _LINGERING_SECONDS
    if removing and "since it has targets" in error.message:  # EventBridge sees their removal late
        return _VISIBILITY_SECONDS
    if error.is_address_held:
        return _VISIBILITY_SECONDS
    if made and not removing and _concerns_something_new(error, request, made):
        return _VISIBILITY_SECONDS
    return _BUSY_SECONDS.get(error.code, 0)


def _concerns_something_new(error: AwsError, request: Mapping[str, Any], made: Collection[str]) -> bool:
    """A typo gets the same error as late visibility, so only what this run made earns a retry."""
    if _UNSEEN_PROFILE.search(error.message):
        return any(":instance-profile/" in each for each in list(made))
    sent = (each for _, text in texts(dict(request)) for each in (text, *_ARN.findall(text)))
    if _UNSEEN_PRINCIPAL.search(error.message):
        return any(":iam::" in each and each in made for each in sent)
    if not (error.is_missing or _UNSEEN.search(error.message)):
        return False
    return any(each in made for each in _EC2_ID.findall(error.message) or sent)
