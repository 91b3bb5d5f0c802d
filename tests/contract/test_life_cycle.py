"""Every kind, through the direct target."""

import json

from reconciler import ApplyError
from reconciler.tasks.permissions import policies
from support.policies import allows


def the_action(plan, example):
    of_kind = (a for a in plan.actions if type(a.wanted) is example.kind)
    (action,) = (a for a in of_kind if example.task["name"] in (a.wanted.name, a.id.partition("/")[2]))
    return action


def described(plan):
    return [(action.id, action.verb, [change[:3] for change in action.changes]) for action in plan.changes]


def denied(calls, policy):
    return {call for call in calls if call[0] != "sts:GetCallerIdentity" and not allows(policy, *call)}


def test_create_change_repair_and_delete(example, world):
    untouched, task = world.contents(), example.emulated()

    plan = world.deployment(task).plan()
    assert the_action(plan, example).verb == "create"
    assert world.wire.writes == []
    planning_calls = set(world.session.calls)
    plan.apply(lock=False)
    world.session.calls[:], applying_calls = [], set(world.session.calls)
    assert described(world.deployment(task).plan()) == []
    planning_calls |= set(world.session.calls)

    for field, value in example.changes.items():
        if example.unemulated.keys() & {field, f"changing {field}"}:
            continue
        task = {**task, field: value}
        plan = world.deployment(task).plan(only=[example.id])
        action = the_action(plan, example)
        assert action.verb == "update", field
        assert field in [change.field.partition(".")[0] for change in action.changes]
        plan.apply(lock=False)
        settled = world.deployment(task).plan(only=[example.id])
        assert described(settled) == [], field

    if example.drift:
        example.drift(world.server, the_action(world.deployment(task).plan(only=[example.id]), example).actual)
        plan = world.deployment(task).plan()
        assert the_action(plan, example) in plan.changes
        plan.apply(lock=False)
    assert described(world.deployment(task).plan()) == []

    world.deployment(task).apply(destroy=True, lock=False)
    assert world.contents() == untouched
    if example.kind.provider.name == "aws":
        first, last = (policies(world.deployment(each).graph()) for each in (example.emulated(), task))
        assert denied(planning_calls, first["plan"]) == denied(applying_calls, first["apply"]) == set()
        assert denied(world.session.calls, first["apply"]) & denied(world.session.calls, last["apply"]) == set()


def test_what_is_no_longer_declared_is_a_leftover_until_pruned(example, world):
    kept = (
        {"kind": "IAMUser", "name": "kept"}
        if example.kind.provider.name == "aws"
        else {"kind": "ConsulRole", "name": "kept"}
    )
    world.deployment(kept).apply(lock=False)
    before = world.contents()
    both = world.deployment(example.emulated())
    both.replaced(tasks=[*both.tasks, world.deployment(kept).tasks[-1]]).apply(lock=False)

    if example.never_leftover:
        assert world.deployment(kept).apply(prune=True, lock=False).done == ()
        assert described(world.deployment(example.emulated()).plan(only=[example.id])) == []
        return
    plan = world.deployment(kept).plan()
    assert {action.verb for action in plan.changes} == {"leftover"}
    assert example.kind in {type(action.subject) for action in plan.changes}

    world.deployment(kept).apply(prune=True, lock=False)
    assert world.contents() == before


def test_a_replacement_and_a_rename_each_take_one_apply(example, world):
    task = example.emulated()
    world.deployment(task).apply(lock=False)

    plan = world.deployment(task).plan(replace=[example.id])
    assert the_action(plan, example).verb == "replace" or example.kind.replaces_within
    plan.apply(lock=False)
    assert described(world.deployment(task).plan()) == []

    # moto deletes a record by its set identifier alone, and two keys cannot share a file.
    task = task | {field: f"x{task[field]}" for field in ("name", "set_identifier", "secret_file") if field in task}
    task = json.loads(json.dumps(task).replace(f"{example.id}.", f"{task['kind']}/{task['name']}."))
    world.deployment(task).apply(prune=True, lock=False)
    assert described(world.deployment(task).plan()) == []


def stopped_after_each_write(world, deployment, **options):
    """Stop every run right after its first write, as a kill would, until one has nothing left to do."""
    for _ in range(60):
        plan = deployment.plan(**options)
        if not plan.changes:
            return
        world.wire.cancel_write_hooks()
        world.wire.at_write(1, lambda run=plan.run: run.stop("killed"), after=True)
        try:
            plan.apply(lock=False)
        except ApplyError as error:
            assert not error.result.failed, error
    raise AssertionError(f"still not done: {described(plan)}")


def test_kills_and_lost_replies_end_like_a_clean_run(example, world):
    if example.given:
        world.deployment().apply(lock=False)
    before, only = world.contents(), [example.id]
    present, absent = (world.deployment({**example.emulated(), "state": state}) for state in ("present", "absent"))

    world.wire.clear()
    present.apply(only=only, lock=False)
    clean = world.contents()
    absent.apply(only=only, lock=False)
    writes = set(world.wire.writes)
    assert world.contents() == before

    stopped_after_each_write(world, present, only=only)
    assert world.contents() == clean
    stopped_after_each_write(world, absent, only=only)
    assert world.contents() == before

    world.wire.reset()
    for name in writes:
        world.wire.lose(name.replace("?", "[?]"))
    present.apply(only=only, lock=False)
    assert world.contents() == clean
    assert described(present.plan(only=only)) == []
    absent.apply(only=only, lock=False)
    assert world.contents() == before
