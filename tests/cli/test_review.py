"""Plans as people and programs read them: formats, saved plans, watching and graphs."""

import json
import signal

import pytest
from markdown_it import MarkdownIt

from support import ROOT
from support.contract import write_manifest
from support.policies import allow, role, role_policy, trust

HOSTILE = "``` <img src=x> | **bold** [a](b)\n```\n# title"
TASKS = [role("web"), role_policy("web", "read", policy_document=allow("s3:*"))]


@pytest.mark.parametrize(
    "arguments",
    [["diff", "--bogus"], ["nonsense"], ["update", "--target=x"], ["diff", "-f", "missing"], ["update", "--out=x"]],
)
def test_every_error_exits_1(recon, arguments, monkeypatch):
    monkeypatch.chdir(ROOT / "examples/iam")
    result = recon(*arguments).expect(1)
    assert result.err and not result.out


def test_markdown_keeps_users_text_as_text(aws, recon, tmp_path):
    tasks = [
        role("web", description=HOSTILE),
        role_policy("web", "read", policy_document=allow(resource=f"arn:{HOSTILE}")),
    ]
    page = MarkdownIt().render(recon("diff", "-f", write_manifest(tmp_path, tasks), "--format=markdown").expect(2).out)
    assert "&lt;img" in page and "Widens access" in page
    assert not any(tag in page for tag in ("<img", "<a ", "<h1", "<strong>bold"))


def test_a_long_markdown_plan_fits_a_comment(aws, recon, tmp_path):
    manifest = write_manifest(tmp_path, [role(f"r{n}") for n in range(600)])
    text = recon("diff", "-f", manifest, "--format=markdown").expect(2).out
    assert len(text) < 65536 and "600 to create" in text and "more, which" in text


def test_live_text_cannot_steer_the_terminal(aws, recon, tmp_path):
    manifest = write_manifest(tmp_path, [role("web", description="plain")])
    recon("update", "-f", manifest, "--yes").expect(0)
    aws.client("iam").update_role(RoleName="web", Description="a\u009b2J\u202eb")
    assert "a\\u009b2J\\u202eb" in recon("diff", "-f", manifest).expect(2).out


def test_a_line_break_in_a_policy_does_not_start_a_line_of_the_plan(aws, recon, tmp_path):
    manifest = write_manifest(tmp_path, TASKS)
    recon("update", "-f", manifest, "--yes").expect(0)
    denial = json.dumps(allow(resource="arn:aws:s3:::a\nNo changes.", Effect="Deny"))
    aws.client("iam").put_role_policy(RoleName="web", PolicyName="read", PolicyDocument=denial)
    text = recon("diff", "-f", manifest).expect(2).out
    assert "drops or narrows" in text and "\nNo changes." not in text


def test_json_plans_outputs_and_logs(aws, recon, tmp_path):
    manifest = write_manifest(tmp_path, TASKS, outputs={"arn": "${{ IAMRole/web.arn }}"})
    assert "has no value yet" in recon("outputs", "-f", manifest).expect(1).err
    result = recon("update", "-f", manifest, "--yes", "--format=json", "-v", "--log-format=json").expect(0)
    assert (result.json["format_version"], result.json["summary"]["create"]) == (1, 2)
    assert result.json["changes"][1]["widens"] == ["new actions: s3:*", "wildcard action: s3:*", "wildcard resource: *"]
    logs = [json.loads(line) for line in result.err.splitlines()]
    assert ("IAMRole/web", "done") in [(line.get("task"), line.get("step")) for line in logs]
    assert recon("outputs", "-f", manifest, "--format=json").expect(0).json == result.json["result"]["outputs"]


@pytest.fixture
def saved(aws, recon, tmp_path):
    manifest = write_manifest(
        tmp_path, [role("web", description="${{ var.text }}"), TASKS[1]], variables={"text": None}
    )
    recon("diff", "-f", manifest, "--var", "text=reviewed", "--save", tmp_path / "plan").expect(2)
    return tmp_path / "plan"


def test_a_saved_plan_applies_by_itself_and_only_once(aws, recon, saved):
    recon("update", "--plan", saved).expect(0)
    assert aws.wire.writes == []
    recon("update", "--plan", saved, "--yes").expect(0)
    assert aws.client("iam").get_role(RoleName="web")["Role"]["Description"] == "reviewed"
    assert "out of date" in recon("update", "--plan", saved, "--yes").expect(1).err


@pytest.mark.parametrize("moved", ["manifest", "variable", "account", "world"])
def test_a_saved_plan_is_refused_if_anything_has_moved(aws, recon, saved, moved):
    manifest, arguments = saved.with_name("recon.yaml"), []
    if moved == "manifest":
        manifest.write_text(manifest.read_text().replace("s3:*", "*"))
    elif moved == "variable":
        arguments = ["--var", "text=other"]
    elif moved == "account":
        saved.write_text(saved.read_text().replace("account 123456789012", "account 210987654321"))
    else:
        tags = [{"Key": "recon:owner", "Value": "shop"}]
        aws.client("iam").create_role(RoleName="web", AssumeRolePolicyDocument=json.dumps(trust()), Tags=tags)
    error = recon("update", "--plan", saved, "--yes", *arguments).expect(1).err
    assert {"manifest": "IAMRolePolicy/web/read", "account": "210987654321"}.get(moved, "IAMRole/web") in error
    assert aws.wire.writes == []


def test_a_plan_saved_in_format_1_still_applies(aws, recon):
    assert "Applied: 2 done" in recon("update", "--plan", ROOT / "tests/cli/format-1/plan.json", "--yes").expect(0).out


@pytest.mark.parametrize("text", ["", "[]", '{"recon_plan": 2}', '{"recon_plan": 1}'])
def test_another_file_is_no_plan(recon, tmp_path, text):
    (tmp_path / "plan").write_text(text)
    assert "recon diff --save" in recon("update", "--plan", tmp_path / "plan", "--yes").expect(1).err


def test_watch_reports_drift_as_it_appears(aws, recon, tmp_path):
    manifest = write_manifest(tmp_path, TASKS)
    recon("update", "-f", manifest, "--yes").expect(0)
    process = recon.spawn("diff", "-f", manifest, "--watch", "0.1s", "--format=json")
    assert json.loads(process.stdout.readline())["changes"] == []
    aws.client("iam").delete_role_policy(RoleName="web", PolicyName="read")
    assert json.loads(process.stdout.readline())["changes"][0]["id"] == "IAMRolePolicy/web/read"
    process.send_signal(signal.SIGINT)
    assert process.result().code == 2


def test_graphs(aws, recon, tmp_path):
    odd = {"kind": "IAMOIDCProvider", "name": "</script>&]", "url": "https://a.example", "client_ids": ["a"]}
    manifest = write_manifest(tmp_path, [*TASKS, odd])
    assert recon("graph", "-f", manifest).expect(0).out.splitlines() == [
        "flowchart LR",
        '  n0["IAMOIDCProvider/#60;/script#62;#38;#93;"]',
        '  n1["IAMRole/web"]',
        '  n2["IAMRolePolicy/web/read"]',
        "  n1 --> n2",
    ]
    assert aws.wire.calls == []
    dot = recon("graph", "-f", manifest, "--format=dot", "--plan").expect(0).out
    assert '"IAMRole/web" -> "IAMRolePolicy/web/read"' in dot and dot.count("#c6efce") == 3
    recon("graph", "-f", manifest, "--plan", "--out", tmp_path / "graph.html").expect(0)
    page = (tmp_path / "graph.html").read_text()
    assert page.count("</script>") == 1 and "src=" not in page and '"verb": "create"' in page


def test_saving_never_overwrites_another_file(aws, recon, tmp_path):
    manifest = write_manifest(tmp_path, TASKS)
    assert "not a saved plan" in recon("diff", "-f", manifest, "--save", manifest).expect(1).err
    recon("validate", "-f", manifest).expect(0)


def test_a_saved_deletion_is_refused_if_the_thing_now_holds_something_else(aws, recon, tmp_path):
    recon("update", "-f", write_manifest(tmp_path, TASKS), "--yes").expect(0)
    recon("diff", "-f", write_manifest(tmp_path, TASKS[:1]), "--prune", "--save", tmp_path / "plan").expect(2)
    aws.client("iam").put_role_policy(
        RoleName="web", PolicyName="read", PolicyDocument=json.dumps(allow(Effect="Deny"))
    )
    assert "out of date" in recon("update", "--plan", tmp_path / "plan", "--yes").expect(1).err


def holding(secret, **fields):
    document = allow(Condition={"StringEquals": {"aws:Referer": secret}})
    return [role("web"), role_policy("web", "read", policy_document=document, **fields)]


SECRET = {"variables": {"word": {"secret": True}}}


@pytest.mark.parametrize("later", [holding("${{ var.word }}", state="absent"), TASKS[:1]])
def test_a_saved_deletion_is_the_same_whatever_secret_it_removes(aws, recon, tmp_path, later):
    def saved_with(word):
        given = "--var", f"word={word}"
        recon("update", "-f", write_manifest(tmp_path, holding(word)), "--yes").expect(0)
        recon("diff", "-f", write_manifest(tmp_path, later, **SECRET), *given, "--prune", "--save", plan).expect(2)
        return plan.read_text()

    plan = tmp_path / "plan"
    assert saved_with("sesame") == saved_with("letmein")


def test_a_saved_plan_is_refused_if_a_new_secret_would_change_more(aws, recon, tmp_path):
    tasks, plan = holding("${{ var.word }}"), tmp_path / "plan"
    recon("update", "-f", write_manifest(tmp_path, tasks, **SECRET), "--var=word=sesame", "--yes").expect(0)
    manifest = write_manifest(tmp_path, [*tasks, role("more")], **SECRET)
    recon("diff", "-f", manifest, "--var=word=sesame", "--save", plan).expect(2)
    assert "was to keep, and is now to update" in recon("update", "--plan", plan, "--var=word=letmein").expect(1).err


def test_a_saved_plan_and_a_var_file_may_lie_in_the_manifests_folder(aws, recon, tmp_path):
    write_manifest(tmp_path, [role("${{ var.name }}")], variables={"name": None})
    (tmp_path / "prod.yaml").write_text("name: web")
    recon("diff", "-f", tmp_path, "--var-file", tmp_path / "prod.yaml", "--save", tmp_path / "plan.json").expect(2)
    assert "create IAMRole/web" in recon("update", "--plan", tmp_path / "plan.json", "--yes").expect(0).out


def test_a_plan_saved_in_a_linked_folder_finds_its_manifest(aws, recon, tmp_path):
    (tmp_path / "private/tmp").mkdir(parents=True)
    (tmp_path / "tmp").symlink_to("private/tmp")
    recon("diff", "-f", write_manifest(tmp_path, TASKS), "--save", tmp_path / "tmp/plan").expect(2)
    recon("update", "--plan", tmp_path / "tmp/plan").expect(0)
