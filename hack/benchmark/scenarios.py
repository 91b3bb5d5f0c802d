"""The work that is timed, and how each piece is shown to be done. A row is named `scenario-step`."""

import json
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from benchmark import workloads
from support import ROOT

CLUSTER = ROOT / "examples" / "cluster"
DEPLOYERS = ("recon", "terraform", "tofu")
RESOLVERS = ("recon", "cfn-resolver")
OFFLINE_STEPS = ("validate", "terraform", "cloudformation", "graph")


@dataclass
class Scenario:
    name: str
    play: Callable
    steps: tuple
    tools: tuple = ("recon",)


def _iam_census(aws):
    """How many roles, inline policies, attachments and managed policies the account has."""
    account = aws.client("iam").get_account_authorization_details(Filter=["Role", "LocalManagedPolicy"])
    roles = account["RoleDetailList"]
    inline = sum(len(role.get("RolePolicyList", [])) for role in roles)
    attached = sum(len(role.get("AttachedManagedPolicies", [])) for role in roles)
    return len(roles), inline, attached, len(account["Policies"])


def _only_read(trial):
    return lambda _: trial.wire.calls and not trial.wire.writes


def iam(trial, roles, rate=None):
    aws, tool = trial.start_aws(), trial.tool
    tool.load(workloads.iam(roles))
    aws.wire.throttle(rate)
    built = (roles, roles, roles, workloads.SHARED_POLICIES)
    trial.step("apply", tool.apply(), lambda _: _iam_census(aws) == built, needed=True)
    trial.step("plan", tool.plan(), _only_read(trial))
    drifted = json.dumps(workloads.allow(Action="s3:DeleteObject", Resource="*"))
    for n in range(0, roles, 10):
        aws.client("iam").put_role_policy(RoleName=f"role-{n}", PolicyName="inline", PolicyDocument=drifted)
    trial.step("drift", tool.plan(), lambda output: output.count("s3:DeleteObject") >= roles / 10, code=2)
    trial.step("delete", tool.delete(), lambda _: not any(_iam_census(aws)))


def cluster(trial):
    trial.start_aws()
    trial.tool.load_example(CLUSTER)
    trial.prepare(trial.tool.apply())
    trial.step("plan", trial.tool.plan(), _only_read(trial))


def consul(trial, services):
    agent, tool = trial.start_consul(), trial.tool
    tool.load(workloads.consul(services))

    def each_service_has_one_token(_):
        linked = [
            policy["Name"] for token in agent.api("GET", "/v1/acl/tokens") for policy in token.get("Policies") or []
        ]
        return sorted(linked) == sorted(["global-management", *(f"app-{n}" for n in range(services))])

    trial.step("apply", tool.apply(), each_service_has_one_token, needed=True)
    trial.step("plan", tool.plan(), _only_read(trial))


def resolve(trial):
    for step, queues, files in [("small", 10, 3), ("big", 500, 50)]:
        folder = trial.folder / step
        (folder / "params").mkdir(parents=True)
        (folder / "template.json").write_text(json.dumps(workloads.template(queues)))
        for n in range(files):
            (folder / "params" / f"p{n:02}.json").write_text(json.dumps(workloads.parameters(n)))
        command = trial.tool.resolve("-i", f"{step}/template.json", "-p", f"{step}/params/*.json", "-o", f"{step}/out")
        trial.step(step, command, partial(_resolved, folder / "out", queues, files))


def _resolved(out, queues, files, _):
    """Both tools write each result as JSON and as YAML."""
    for n in range(files):
        name = "{App}-{Stage}-".format(**workloads.parameters(n)["RefResolvers"]) + str(queues - 1)
        for suffix in ("json", "yaml"):
            if not any(name in path.read_text() for path in out.glob(f"*p{n:02}.{suffix}")):
                return False
    return True


def _offline(trial, expected, fits_a_template=False):
    """The commands that need no account. `expected` is a word that each of their results must hold."""
    tool, out = trial.tool, trial.folder / "out"
    trial.step("validate", tool.on_manifest("validate"), lambda output: "error:" not in output)
    trial.step("terraform", tool.render("terraform", out), lambda _: expected in (out / "main.tf.json").read_text())
    render = tool.render("cloudformation", out)
    if fits_a_template:
        trial.step("cloudformation", render, lambda _: expected in (out / "template.json").read_text())
    else:  # every resource is rendered before they are counted
        trial.step("cloudformation", render, lambda output: "CloudFormation allows 500" in output, code=1)
    trial.step("graph", tool.on_manifest("graph"), lambda output: expected.lower() in output.lower())


def cluster_offline(trial):
    trial.tool.load_example(CLUSTER)
    _offline(trial, "bastion", fits_a_template=True)


def many_tasks(trial, tasks):
    roles = (tasks - workloads.SHARED_POLICIES + 1) // 2
    trial.tool.load(workloads.iam(roles))
    _offline(trial, f"role-{roles - 1}")


def chain(trial, depth):
    trial.tool.load(workloads.chain(depth))
    _offline(trial, f"role-{depth - 1}")
    trial.start_aws()
    trial.step("plan", trial.tool.plan(), lambda output: f"role-{depth - 1}" in output, code=2)


def _add_foreign_roles(aws, count):
    client, document = aws.client("iam"), json.dumps(workloads.allow(Action="s3:GetObject", Resource="*"))
    for n in range(count):
        client.create_role(RoleName=f"other-{n}", AssumeRolePolicyDocument=json.dumps(workloads.trust()))
        client.put_role_policy(RoleName=f"other-{n}", PolicyName="inline", PolicyDocument=document)


def crowded(trial, others):
    """Five roles in a large account, whose bulk read the proxy pages as IAM does."""
    aws = trial.start_aws()
    trial.tool.load(workloads.iam(5))
    trial.prepare(trial.tool.apply())
    _add_foreign_roles(aws, others)
    trial.step("plan", trial.tool.plan(), _only_read(trial))


def importing(trial, roles):
    _add_foreign_roles(trial.start_aws(), roles)
    out = trial.folder / "imported.yaml"
    command = trial.tool.command("import", "--out", out)
    trial.step("import", command, lambda _: f"other-{roles - 1}" in out.read_text() and not trial.wire.writes)


def start_up(trial):
    trial.step("help", trial.tool.command("--help"), lambda output: "update" in output)


SCENARIOS = [
    Scenario("iam-10", partial(iam, roles=10), ("apply", "plan", "drift", "delete"), DEPLOYERS),
    Scenario("iam-500", partial(iam, roles=500), ("apply", "plan", "drift", "delete"), DEPLOYERS),
    Scenario("throttled-100", partial(iam, roles=100, rate=20), ("apply",), DEPLOYERS),
    Scenario("cluster", cluster, ("plan",), DEPLOYERS),
    Scenario("consul-200", partial(consul, services=200), ("apply", "plan"), DEPLOYERS),
    Scenario("resolve", resolve, ("small", "big"), RESOLVERS),
    Scenario("start", start_up, ("help",)),
    Scenario("cluster", cluster_offline, OFFLINE_STEPS),
    Scenario("tasks-1000", partial(many_tasks, tasks=1000), OFFLINE_STEPS),
    Scenario("tasks-10000", partial(many_tasks, tasks=10_000), OFFLINE_STEPS),
    Scenario("chain-2000", partial(chain, depth=2000), ("validate", "terraform", "graph", "plan")),
    Scenario("account-500", partial(importing, roles=500), ("import",)),
    Scenario("crowded-5000", partial(crowded, others=4995), ("plan",)),
]
