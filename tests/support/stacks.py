"""Stacks for tests, and the replies that real CloudFormation gives but moto never does."""

import re
from xml.sax.saxutils import escape

from support.contract import write_manifest
from support.messages import Reply
from support.wire import ALWAYS

STACK = "AWS::CloudFormation::Stack"
NESTED = {"Type": STACK, "Properties": {"TemplateURL": "https://templates.s3.amazonaws.com/inner.json"}}


def queue(name="jobs", **properties):
    return {"Type": "AWS::SQS::Queue", "Properties": {"QueueName": name, **properties}}


def template(name="jobs", parameters=None, **sections):
    declared = {"Delay": {"Type": "Number", "Default": 0}, **(parameters or {})}
    return {"Parameters": declared, "Resources": {"Jobs": queue(name, DelaySeconds={"Ref": "Delay"})}, **sections}


def stack(name="app", **fields):
    return {"kind": "Stack", "name": name, "template": template(f"{name}-jobs"), **fields}


def xml(value):
    if isinstance(value, dict):
        return "".join(f"<{key}>{xml(item)}</{key}>" for key, item in value.items())
    if isinstance(value, list):
        return "".join(f"<member>{xml(item)}</member>" for item in value)
    return escape(str(value))


def reply(action, **result):
    return Reply(200, xml({f"{action}Response": {f"{action}Result": result}}).encode())


class Stacks:
    """Runs recon on a manifest of tasks, and looks at or scripts CloudFormation."""

    def __init__(self, aws, recon, folder):
        self.aws, self.wire, self.recon, self.folder = aws, aws.wire, recon, folder
        self.api = aws.client("cloudformation")
        self._statuses, self._events = [], {}

    def run(self, command, *tasks, options=(), code=0, **settings):
        manifest = write_manifest(self.folder, list(tasks), **settings)
        self.wire.clear()
        return self.recon(*command.split(), "-f", manifest, *options).expect(code)

    def apply(self, *tasks, **more):
        return self.run("update --yes --no-lock", *tasks, **more)

    def diff(self, *tasks, **more):
        return self.run("diff", *tasks, **more)

    def live(self, name="app"):
        return self.api.describe_stacks(StackName=name)["Stacks"][0]

    def names(self):
        return [each["StackName"] for each in self.api.describe_stacks()["Stacks"]]

    def values(self, name="app"):
        return {each["ParameterKey"]: each["ParameterValue"] for each in self.live(name)["Parameters"]}

    def change_sets(self):
        return self.api.list_change_sets(StackName="app")["Summaries"]

    def sent(self, action):
        return [each.params for each in self.wire.requests if each.name == f"cloudformation:{action}"]

    def rewrite(self, action, pattern, replacement):
        def answer(request, forward):
            answered = forward(request)
            answered.body = re.sub(pattern, replacement, answered.body.decode(), flags=re.DOTALL).encode()
            return answered

        self.wire.intercept(f"cloudformation:{action}", answer, ALWAYS)

    def show(self, *statuses):
        """Each description shows the next of these statuses, and the last one stays. None is moto's own."""

        def status(match):
            shown = self._statuses.pop(0) if self._statuses[1:] else self._statuses[0]
            return f"<StackStatus>{shown}<" if shown and "DELETE_COMPLETE" not in match[0] else match[0]

        if not self._statuses:
            self.rewrite("DescribeStacks", r"<StackStatus>\w+<", status)
        self._statuses = list(statuses)

    def after(self, action, *statuses, events=None):
        """Once a call is made, show these statuses, and add events: by stack name, (resource, status, reason)."""

        def answer(request, forward):
            answered = forward(request)
            self.show(*statuses)
            self.add_events(events or {})
            return answered

        self.wire.intercept(f"cloudformation:{action}", answer)

    def add_events(self, events):
        def answer(request, forward):
            stack_id = request.params["StackName"]
            listed = [_event(stack_id, *each) for each in self._events.get(stack_id.split("/")[1], ())]
            return reply("DescribeStackEvents", StackEvents=listed[::-1])

        if events and not self._events:
            self.wire.intercept("cloudformation:DescribeStackEvents", answer, ALWAYS)
        hour = 1 + max((each[0] for listed in self._events.values() for each in listed), default=0)
        for name, listed in events.items():
            self._events.setdefault(name, []).extend((hour, minute, *each) for minute, each in enumerate(listed))


def _event(stack_id, hour, minute, resource, status, reason=""):
    """A resource whose name is in lower case is the stack itself, or one nested in it."""
    is_stack, is_own = resource.islower(), resource == stack_id.split("/")[1]
    return {
        "EventId": f"{hour}-{minute}",
        "StackId": stack_id,
        "Timestamp": f"2030-01-01T{hour:02}:{minute:02}:00Z",
        "LogicalResourceId": resource,
        "PhysicalResourceId": stack_id if is_own else f"arn:stack/{resource}/1",
        "ResourceType": STACK if is_stack else "AWS::SQS::Queue",
        "ResourceStatus": status,
        "ResourceStatusReason": reason,
    }
