"""Every status that a stack can be found in, or that an operation of ours can end in."""

import json

import pytest

from support.contract import deployment_of
from support.stacks import reply, stack, template

CHANGED = stack(parameters={"Delay": 5})
SOUND = [
    "CREATE_COMPLETE",
    "UPDATE_COMPLETE",
    "IMPORT_COMPLETE",
    "UPDATE_ROLLBACK_COMPLETE",
    "IMPORT_ROLLBACK_COMPLETE",
]
BUSY = [
    f"{name}_IN_PROGRESS"
    for name in (
        "CREATE", "UPDATE", "DELETE", "ROLLBACK", "IMPORT", "IMPORT_ROLLBACK", "UPDATE_ROLLBACK",
        "UPDATE_COMPLETE_CLEANUP", "UPDATE_ROLLBACK_COMPLETE_CLEANUP",
    )
]  # fmt: skip
ONLY_DELETABLE = ["CREATE_FAILED", "ROLLBACK_FAILED", "DELETE_FAILED"]
STUCK = ["UPDATE_ROLLBACK_FAILED", "IMPORT_ROLLBACK_FAILED"]
EACH_ITS_OWN = ["ROLLBACK_COMPLETE", "UPDATE_FAILED", "REVIEW_IN_PROGRESS", "DELETE_COMPLETE"]


@pytest.fixture
def made(stacks):
    stacks.apply(stack())
    return stacks


def test_these_are_all_the_statuses(stacks):
    known = stacks.api.meta.service_model.shape_for("StackStatus").enum
    assert sorted(known) == sorted(SOUND + BUSY + ONLY_DELETABLE + STUCK + EACH_ITS_OWN)


def test_a_sound_stack_is_no_difference_and_can_be_updated(made):
    task = stack()
    for delay, status in enumerate(SOUND, 1):
        made.show(status)
        made.diff(task)
        made.after("ExecuteChangeSet", None)
        made.apply(task := stack(parameters={"Delay": delay}))
        assert made.values() == {"Delay": str(delay)}, status


def test_an_operation_in_progress_is_waited_out_and_the_stack_read_again(made):
    for status in BUSY:
        made.show(status, status, "ROLLBACK_COMPLETE")
        result = made.diff(stack(), code=2)
        assert "replace Stack/app" in result.out and f"waiting for {status}" in result.err
        assert made.wire.writes == []


def test_an_apply_waits_up_to_a_deadline_and_a_plan_only_briefly(made, monkeypatch):
    monkeypatch.setattr("reconciler.tasks.cloudformation.planning.GLANCE_SECONDS", 0)
    made.show("UPDATE_IN_PROGRESS")
    for command in ("diff", "update"):
        assert "an operation is in progress (UPDATE_IN_PROGRESS)" in made.run(command, stack(), code=1).err
    assert "gave up" in made.apply(stack(wait_minutes=0.002), code=1).err

    made.show(*["UPDATE_IN_PROGRESS"] * 3, None)
    assert "for up to 60 minutes" in made.apply(stack()).err
    plan = deployment_of(made.folder, [CHANGED]).plan()
    made.show(*["UPDATE_IN_PROGRESS"] * 3, None)
    plan.apply(lock=False)
    assert made.values() == {"Delay": "5"}


def test_a_stack_that_is_gone_or_is_by_the_end_of_the_wait_is_created(made):
    for statuses in (["DELETE_COMPLETE"], ["DELETE_IN_PROGRESS", "DELETE_COMPLETE"]):
        made.show(*statuses)
        assert "create Stack/app" in made.diff(stack(), code=2).out


@pytest.mark.parametrize("status", ONLY_DELETABLE)
def test_a_failed_stack_that_holds_resources_needs_replace(made, status):
    first = made.live()["StackId"]
    made.show(status)
    error = made.apply(stack(), code=1).err
    assert status in error and "--replace Stack/app" in error
    assert made.wire.writes == []

    made.after("DeleteStack", None)
    made.apply(stack(), options=["--replace", "Stack/app"])
    assert made.live()["StackId"] != first


def test_a_failed_rollback_stops_the_plan(made):
    for status in STUCK:
        made.show(status)
        error = made.apply(CHANGED, options=["--replace", "Stack/app"], code=1).err
        assert status in error and ("continue-update-rollback" in error) == status.startswith("UPDATE")
        assert made.wire.writes == []


def test_a_first_create_that_rolled_back_is_made_again_even_if_protected(stacks):
    stacks.apply(stack(protect=True))
    first = stacks.live()["StackId"]
    stacks.show("ROLLBACK_COMPLETE")
    stacks.after("DeleteStack", None)
    assert "deleted and created again" in stacks.apply(stack(protect=True)).out
    assert stacks.live()["StackId"] != first


def test_a_half_done_update_is_a_difference_and_goes_on_with_rollback_off(made):
    made.show("UPDATE_FAILED")
    assert "UPDATE_FAILED" in made.diff(stack(), code=2).out
    assert "rollback-stack" in made.apply(stack(), code=1).err

    made.after("ExecuteChangeSet", None)
    made.apply(CHANGED)
    assert made.sent("ExecuteChangeSet")[0]["DisableRollback"] == "true"


def test_the_shell_of_a_change_set_counts_as_absent(stacks):
    body = json.dumps(template())
    stacks.api.create_change_set(StackName="app", ChangeSetName="theirs", ChangeSetType="CREATE", TemplateBody=body)
    out = stacks.apply(stack()).out
    assert "create Stack/app" in out and "REVIEW_IN_PROGRESS" in out
    assert stacks.live()["StackStatus"] == "CREATE_COMPLETE"


def test_a_rollback_fails_the_run_skips_dependents_and_shows_this_operations_root_cause_first(made):
    old = [
        ("app", "UPDATE_IN_PROGRESS"),
        ("Jobs", "UPDATE_FAILED", "an old story"),
        ("app", "UPDATE_ROLLBACK_COMPLETE"),
    ]
    made.add_events({"app": old, "inner": [("Disk", "CREATE_FAILED", "an old story")]})
    made.show("UPDATE_ROLLBACK_COMPLETE")
    events = {
        "app": [
            ("app", "UPDATE_IN_PROGRESS", "User Initiated"),
            ("Other", "UPDATE_FAILED", "Resource update cancelled"),
            ("inner", "UPDATE_FAILED", "Embedded stack was not updated"),
            ("app", "UPDATE_ROLLBACK_IN_PROGRESS"),
        ],
        "inner": [("inner", "UPDATE_IN_PROGRESS"), ("Disk", "UPDATE_FAILED", "quota reached")],
    }
    ending = ["UPDATE_IN_PROGRESS", "UPDATE_ROLLBACK_IN_PROGRESS", "UPDATE_ROLLBACK_COMPLETE"]
    made.after("ExecuteChangeSet", *ending, events=events)

    result = made.apply(CHANGED, stack("later", depends_on=["Stack/app"]), code=1)
    streamed, _, errors = result.err.partition("failed to update Stack/app")
    assert "Resource update cancelled" in streamed and "an old story" not in result.err
    assert "inner/Disk (AWS::SQS::Queue) UPDATE_FAILED: quota reached" in errors.strip().splitlines()[0]
    assert "UPDATE_ROLLBACK_COMPLETE" in errors and "cancelled" not in errors
    assert "skipped: Stack/later" in result.out
    assert made.names() == ["app"] and made.change_sets() == []
    assert made.sent("ExecuteChangeSet")[0]["DisableRollback"] == "false"


def test_the_last_operations_success_is_not_taken_for_this_ones(made):
    made.show("UPDATE_COMPLETE")
    made.add_events({"app": [("app", "UPDATE_IN_PROGRESS"), ("app", "UPDATE_COMPLETE")]})
    made.rewrite("DescribeChangeSet", "EXECUTE_COMPLETE", "EXECUTE_IN_PROGRESS")
    made.after("ExecuteChangeSet", "UPDATE_COMPLETE", "UPDATE_COMPLETE", "UPDATE_ROLLBACK_COMPLETE")
    assert "UPDATE_ROLLBACK_COMPLETE" in made.apply(CHANGED, code=1).err


@pytest.mark.parametrize("ending", ["ROLLBACK_COMPLETE", "CREATE_FAILED", "DELETE_COMPLETE"])
def test_a_create_that_fails_is_a_failure(stacks, ending):
    events = [("app", "CREATE_IN_PROGRESS"), ("Jobs", "CREATE_FAILED", "bad delay"), ("app", "DELETE_IN_PROGRESS")]
    stacks.after("CreateStack", ending, events={"app": events})
    errors = stacks.apply(stack(), code=1).err.partition("failed to create")[2]
    assert errors.index("bad delay") < errors.index(f"ended as {ending}")


def test_a_create_whose_reply_was_lost_and_that_rolled_back_is_a_failure(stacks):
    def lose(request, forward):
        forward(request)
        stacks.show("CREATE_IN_PROGRESS", "ROLLBACK_COMPLETE")

    stacks.wire.intercept("cloudformation:CreateStack", lose)
    assert "ended as ROLLBACK_COMPLETE" in stacks.apply(stack(), code=1).err
    assert stacks.wire.writes == ["cloudformation:CreateStack"]


def test_a_delete_that_fails_is_a_failure(made):
    def fail_later(request, forward):
        made.show("DELETE_IN_PROGRESS", "DELETE_FAILED")
        return reply("DeleteStack")

    made.wire.intercept("cloudformation:DeleteStack", fail_later)
    assert "DELETE_FAILED" in made.apply(stack(state="absent"), code=1).err


def test_a_delete_waits_for_an_update_to_end(made):
    made.show(*["UPDATE_IN_PROGRESS"] * 6, None)
    made.apply(stack(state="absent"))
    calls = made.wire.calls
    assert calls[: calls.index("cloudformation:DeleteStack")].count("cloudformation:DescribeStacks") >= 7
    assert made.names() == []


def test_a_create_that_begins_no_resource_is_not_waited_out(stacks, monkeypatch):
    monkeypatch.setattr("reconciler.tasks.cloudformation.planning.SECONDS_TO_BEGIN", 0)
    monkeypatch.setattr("reconciler.tasks.Stack.patience", 0.2)
    task = stack(template={"Resources": {"Net": {"Type": "AWS::EC2::Subnet"}}})  # moto answers 500, and keeps the stack
    for _ in range(2):
        assert "has begun no resource" in stacks.apply(task, code=1).err
    assert "gave up" in stacks.apply({**task, "wait_minutes": 1}, code=1).err

    stacks.add_events({"app": [("app", "CREATE_IN_PROGRESS"), ("Net", "CREATE_IN_PROGRESS")]})
    assert "gave up" in stacks.apply(task, code=1).err


def test_a_create_whose_events_cannot_be_read_is_waited_out(made, monkeypatch):
    monkeypatch.setattr("reconciler.tasks.cloudformation.planning.SECONDS_TO_BEGIN", 0)
    made.wire.deny("cloudformation:DescribeStackEvents")
    made.show(*["CREATE_IN_PROGRESS"] * 4, None)
    assert "No changes" in made.apply(stack()).out


def test_termination_protection_on_a_rolled_back_create_names_only_the_way_that_works(stacks):
    stacks.apply(stack(enable_termination_protection=True))
    stacks.show("ROLLBACK_COMPLETE")
    error = stacks.apply(stack(enable_termination_protection=False), code=1).err
    assert "update-termination-protection" in error and "enable_termination_protection: false" not in error
