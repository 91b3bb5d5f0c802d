"""The user data that runs cfn-init and reports the result to the stack."""

from collections.abc import Sequence
from typing import Annotated, Any

from reconciler.engine import Model, between, matches, model


@model
class Bootstrap(Model):
    """User data that runs cfn-init on this task's `init`, and then cfn-signal."""

    config_sets: Annotated[
        Sequence[str] | None,
        matches(r"\w[\w.-]*", "names of letters, digits, _, . and -"),
        "The config sets to run. Unset: the one called `default`.",
    ] = None
    before: Annotated[str | None, "Shell lines that run first, such as those that install cfn-init."] = None
    signal: Annotated[bool, "Whether the stack waits for the result, and fails if cfn-init does."] = True
    timeout_minutes: Annotated[int, between(1, 720), "How long the stack waits for it."] = 15
    windows: Annotated[bool, "Write a Windows batch script in place of one for bash."] = False

    def script(self, holder: str, waiter: str | None) -> dict[str, Any]:
        """`holder` is the logical id that has the metadata, and `waiter` the one that waits for the signal."""
        stack = ["--stack ", {"Ref": "AWS::StackName"}, " --region ", {"Ref": "AWS::Region"}]
        sets = f" --configsets {','.join(self.config_sets)}" if self.config_sets else ""
        before = [self.before.rstrip("\n") + "\n"] if self.before else []
        init = [*before, "cfn-init -v ", *stack, f" --resource {holder}{sets}\n"]
        signal = ["cfn-signal ", *stack, f" --resource {waiter} --exit-code "]
        if self.windows:
            parts = ["<script>\n", *init, *([*signal, "%ERRORLEVEL%\n"] if waiter else []), "</script>\n"]
        else:
            # As a trap, the signal also reports a failure in `before`.
            trap = ["trap '", *signal, "$?' EXIT\n"] if waiter else []
            parts = ['#!/bin/bash\nset -e\nexport PATH="$PATH:/opt/aws/bin:/usr/local/bin"\n', *trap, *init]
        return {"Fn::Join": ["", parts]}

    def creation_policy(self, count: int) -> dict[str, Any]:
        waits = self.signal and count > 0
        return {"ResourceSignal": {"Count": count, "Timeout": f"PT{self.timeout_minutes}M"}} if waits else {}
