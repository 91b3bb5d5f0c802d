"""Following an operation on a stack to its end: its events, its outcome and, if it failed, the cause."""

import math
import time
import uuid
from collections.abc import Callable, Iterator, Mapping
from itertools import takewhile
from typing import Any

from reconciler.engine import Denied, Problem, ReconError
from reconciler.targets.aws import AwsCloud, AwsError
from reconciler.tasks.cloudformation.deployed import describe
from reconciler.tasks.cloudformation.statuses import is_busy

Item = Mapping[str, Any]
_STARTS = ("CREATE_IN_PROGRESS", "UPDATE_IN_PROGRESS", "IMPORT_IN_PROGRESS")
_MOST_CAUSES = 5


def new_token() -> str:
    return f"recon-{uuid.uuid4().hex}"


class StillRunning(ReconError):
    def __init__(self, status: str, seconds: float) -> None:
        remedy = "The operation goes on. Run again to keep waiting, or raise `wait_minutes`."
        super().__init__(f"gave up after {seconds:.0f} s: the stack is still {status}", remedy=remedy)
        self.status = status


class Operation:
    """The latest operation on a stack or, after `expect`, the one that is about to be started."""

    def __init__(self, cloud: AwsCloud, stack_id: str, seconds: float) -> None:
        self.cloud, self.stack_id, self.seconds = cloud, stack_id, seconds
        self._before: object = None
        self._last_seen: str | None = None
        self._events: list[Item] = []

    def expect(self) -> None:
        """For a while after a call, the stack may still show how its last operation ended."""
        self._before = _version(describe(self.cloud, self.stack_id))
        self._last_seen = next((event["EventId"] for event in _newest_first(self.cloud, self.stack_id)), None)

    def wait(self, has_run: Callable[[], bool] = lambda: False, seconds_to_begin: float = math.inf) -> Item:
        """The stack once it is at rest. `has_run` is a further sign that the expected operation is over."""
        begin_by = time.monotonic() + seconds_to_begin
        for _ in self.cloud.run.attempts(self.seconds):
            is_over = self._before is not None and has_run()
            item = describe(self.cloud, self.stack_id)
            self._tell_new_events()
            last = self._events[-1] if self._events else None
            is_recorded = last and _is_of_stack(last) and last["ResourceStatus"] == item["StackStatus"]
            if is_over or is_recorded or _version(item) != self._before:
                self._before = None
            if self._before is None and not is_busy(item["StackStatus"]):
                return item
            has_not_begun = is_recorded and len(self._events) == 1 and item["StackStatus"] == "CREATE_IN_PROGRESS"
            if has_not_begun and time.monotonic() >= begin_by:
                raise _not_begun(item["StackName"], seconds_to_begin)
        raise StillRunning(item["StackStatus"], self.seconds)

    def finish(self, success: str, has_run: Callable[[], bool] = lambda: False) -> Item:
        item = self.wait(has_run)
        if item["StackStatus"] != success:
            raise self._failure(item)
        return item

    def _tell_new_events(self) -> None:
        new = []
        for event in _newest_first(self.cloud, self.stack_id):
            if event["EventId"] == self._last_seen:
                break
            new.append(event)
            if self._last_seen is None and _starts_operation(event):
                break
        for event in reversed(new):
            self._last_seen = event["EventId"]
            self._events.append(event)
            self.cloud.run.tell(_line(event))

    def _failure(self, item: Item) -> ReconError:
        self._tell_new_events()
        causes = list(_causes(self.cloud, self._events))[:_MOST_CAUSES]
        reason = item.get("StackStatusReason")
        ending = f"the stack ended as {item['StackStatus']}" + (f": {reason}" if reason else "")
        return ReconError(*map(Problem, causes), Problem(ending, "Mend the cause, and run again."))


def _not_begun(stack_name: str, seconds: float) -> ReconError:
    command = f"aws cloudformation delete-stack --stack-name {stack_name}"
    remedy = f"Set `wait_minutes` to wait for longer. If it is stuck, check the template and run `{command}`."
    return ReconError(f"is CREATE_IN_PROGRESS, but has begun no resource in {seconds:.0f} s", remedy=remedy)


def _version(item: Item) -> object:
    return item["StackStatus"], item.get("LastUpdatedTime"), item.get("DeletionTime")


def _newest_first(cloud: AwsCloud, stack_id: str) -> Iterator[Item]:
    """Pages are read only as far as the caller goes. Events are a help, so a refusal to show them fails nothing."""
    request = {"StackName": stack_id}
    while True:
        try:
            page = cloud.client("cloudformation").describe_stack_events(**request)
        except (Denied, AwsError):
            return
        yield from page["StackEvents"]
        if not page.get("NextToken"):
            return
        request["NextToken"] = page["NextToken"]


def _events_since(cloud: AwsCloud, stack_id: str, start: Any) -> list[Item]:
    return list(takewhile(lambda event: event["Timestamp"] >= start, _newest_first(cloud, stack_id)))[::-1]


def _is_of_stack(event: Item) -> bool:
    return bool(event.get("PhysicalResourceId") == event["StackId"])


def _starts_operation(event: Item) -> bool:
    """A delete that nobody asked for is the end of a failed create."""
    is_asked_for = event.get("ResourceStatusReason") == "User Initiated"
    return _is_of_stack(event) and (is_asked_for or event["ResourceStatus"] in _STARTS)


def _line(event: Item, within: str = "") -> str:
    reason = event.get("ResourceStatusReason")
    line = f"{within}{event.get('LogicalResourceId')} ({event.get('ResourceType')}) {event['ResourceStatus']}"
    return f"{line}: {reason}" if reason else line


def _causes(cloud: AwsCloud, events: list[Item], within: str = "") -> Iterator[str]:
    """The failures among events, oldest first, less those that only follow from another."""
    for event in events:
        was_cancelled = event.get("ResourceStatusReason", "").lower().endswith(("cancelled", "cancelled."))
        if not event["ResourceStatus"].endswith("_FAILED") or was_cancelled or _is_of_stack(event):
            continue
        if event.get("ResourceType") == "AWS::CloudFormation::Stack" and event.get("PhysicalResourceId"):
            inner = _events_since(cloud, event["PhysicalResourceId"], events[0]["Timestamp"])
            yield from _causes(cloud, inner, f"{within}{event['LogicalResourceId']}/")
        yield _line(event, within)
    if not within:  # an alarm or a timeout starts a rollback in which no resource has failed
        rollbacks = (each for each in events if _is_of_stack(each) and "ROLLBACK_IN" in each["ResourceStatus"])
        yield from (_line(each) for each in rollbacks if each.get("ResourceStatusReason"))
