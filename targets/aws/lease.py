"""The lease as an SSM parameter.

A free lease is taken by a put that must not overwrite. SSM has no compare-and-swap, so a lapsed one is taken by
overwriting it: of all who try, the one whose put became the very next version has won.
"""

import json
import time
from contextlib import suppress
from email.utils import parsedate_to_datetime
from typing import TYPE_CHECKING, Any

from reconciler.engine.failures import Unclear
from reconciler.engine.lease import Holder, Lease
from reconciler.targets.aws.replies import AwsError

if TYPE_CHECKING:
    from reconciler.targets.aws.provider import AwsProvider

LAPSE_SECONDS = 45.0
ACTIONS = ("ssm:GetParameter", "ssm:PutParameter", "ssm:DeleteParameter")


class SsmLease(Lease):
    def __init__(self, provider: "AwsProvider", wait: float) -> None:
        super().__init__(provider.run, wait)
        self._ssm = provider.client("ssm").unstoppable()
        self._name = f"/recon/{provider.run.graph.spec.name}/lease"
        self._first_seen: dict[tuple[int, str], float] = {}
        self._has_shown = False

    def try_to_take(self) -> str | None:
        try:
            if self._put(after=0):
                return None
        except AwsError as error:
            if error.code != "ParameterAlreadyExists":
                raise
        if not (reply := self._ssm.optional("get_parameter", Name=self._name)):
            return "an apply that has just ended"
        current = reply["Parameter"]
        holder = Holder.from_text(current["Value"])
        if holder == self.me and current["Version"] == 1:
            return None  # the reply to our own put was lost
        if self._has_lapsed(reply) and self._take_over(current):
            return None
        return str(holder or f"whoever wrote the SSM parameter {self._name}")

    def renew(self) -> bool:
        if not ((current := self._get()) or self._has_shown):
            raise Unclear("SSM does not show the new lease yet")
        self._has_shown = True
        if not self._is_ours(current):
            return False
        if not self._put(after=current["Version"]) and (self._if_ours() or current)["Version"] == current["Version"]:
            raise Unclear("the lease may not have been renewed")
        return True

    def release(self) -> None:
        for _ in range(5):
            if not self._if_ours():
                return
            with suppress(Unclear):  # deleting again without looking could delete the next holder's
                self._ssm.call("delete_parameter", {"Name": self._name}, repeatable=False)
                return

    def clear_if_abandoned(self) -> None:
        reply = self._ssm.optional("get_parameter", Name=self._name)
        if reply and self._has_lapsed(reply) and self._take_over(reply["Parameter"]):
            self.release()

    def _has_lapsed(self, reply: Any) -> bool:
        holder = Holder.from_text(reply["Parameter"]["Value"])
        is_dead = bool(holder and holder.is_dead_here()) and not _lost_a_race(reply["Parameter"])
        return is_dead or self._age(reply) > LAPSE_SECONDS

    def _if_ours(self) -> Any:
        return current if self._is_ours(current := self._get()) else None

    def _is_ours(self, current: Any) -> bool:
        return bool(current) and (Holder.from_text(current["Value"]) == self.me or _lost_a_race(current))

    def _take_over(self, lapsed: Any) -> bool:
        version = lapsed["Version"]
        if self._put(after=version) == 1:
            return True  # it was released in the meantime
        before, after = self._get(f":{version}"), self._get(f":{version + 1}")
        return before.get("Value") == lapsed["Value"] and Holder.from_text(after.get("Value", "")) == self.me

    def _age(self, reply: Any) -> float:
        """By SSM's clock or by how long we have watched it, but never by comparing two clocks."""
        current = reply["Parameter"]
        watched = time.monotonic() - self._first_seen.setdefault(
            (current["Version"], current["Value"]), time.monotonic()
        )
        if not (date := reply["ResponseMetadata"]["HTTPHeaders"].get("date")):
            return watched
        now = parsedate_to_datetime(" ".join(date.split()[:5]) + " GMT")
        return max(watched, float((now - current["LastModifiedDate"]).total_seconds()))

    def _get(self, selector: str = "") -> Any:
        return self._ssm.optional("get_parameter", Name=self._name + selector).get("Parameter", {})

    def _put(self, after: int) -> int:
        """The version that it became, or 0 if only a look can tell."""
        request = {"Name": self._name, "Type": "String", "Value": self.me.text(after=after), "Overwrite": after > 0}
        try:
            return int(self._ssm.call("put_parameter", request)["Version"])
        except Unclear:
            return 0


def _lost_a_race(parameter: Any) -> bool:
    """Such a record hides the winner's until the next renewal, and says nothing of who holds the lease."""
    after = json.loads(parameter["Value"]).get("after") if Holder.from_text(parameter["Value"]) else None
    return after is not None and parameter["Version"] not in (1, after + 1)
