import json
import textwrap

import pytest

from reconciler import ReconError, load
from reconciler.engine.model import plain
from support.policies import allow, trust

TRUST = json.dumps(trust())
ROLE = f"{{kind: IAMRole, name: web, assume_role_policy: {TRUST}}}"


@pytest.fixture
def write(tmp_path):
    def write(text, name="recon.yaml"):
        (tmp_path / name).write_bytes(text if isinstance(text, bytes) else textwrap.dedent(text).lstrip("\n").encode())
        return tmp_path / name

    return write


def problems(*paths, **options):
    with pytest.raises(ReconError) as caught:
        load(*paths, **options).graph()
    return caught.value.problems


@pytest.mark.parametrize("text", ["", "# to do\n"])
def test_an_empty_manifest_is_named(write, text):
    (found,) = problems(path := write(text))
    assert (found.file, found.message) == (str(path), "holds no manifest")


def test_one_var_file_needs_no_list(write):
    manifest = write("{name: '${{ var.name }}', variables: {name: shop}}")
    assert load(manifest, var_files=str(write("name: staging", "vars.yaml"))).name == "staging"


def test_every_error_comes_at_once_with_its_line_and_a_suggestion(write):
    found = problems(
        write(f"""
        name: shop
        tasks:
          - kind: IAMRol
            name: a
          - kind: IAMRole
            name: web
            assume_role_polcy: {TRUST}
            max_session_duration: soon
          - kind: IAMRolePolicy
            name: read
            role: wbe
            policy_document:
              Statement:
                - {{Effect: Allow, Action: "*", Resource: "${{{{ IAMRole/web.arm }}}}"}}
            depends_on: [IAMRole/wep]
        output: {{}}
        """)
    )
    assert [(problem.line, problem.remedy) for problem in found] == [
        (3, "Did you mean 'IAMRole'?"),
        (7, "Did you mean 'assume_role_policy'?"),
        (8, ""),
        (11, "Did you mean 'IAMRole/web'?"),
        (14, "Did you mean 'arn'?"),
        (15, "Did you mean 'IAMRole/web'?"),
        (16, "Did you mean 'outputs'?"),
    ]


@pytest.mark.parametrize(
    ("text", "line", "words"),
    [
        ("name: a\nname: b", 2, "duplicate key"),
        ("name: a\n---\nname: b", 3, "set twice"),
        (f"name: a\ntasks:\n- {ROLE}\n- {ROLE}", 4, "declared twice"),
        ("name: a\ntasks:\n- {kind: IAMUser}", 3, "is required"),
        ("name: a\ntasks:\n- {kind: IAMUser, name: [x]}", 3, "must be text"),
        ("name: a\ntasks:\n- IAMUser", 3, "must be a mapping"),
        ("name: a\ntasks: {kind: IAMUser}", 2, "must be a list"),
        ("tasks: []", 1, "is required"),
        ("name: a\n---\n- a", 3, "must be a mapping"),
        ("name: a\nvariables:\n  pw: {secret: yes}", 3, "must be true"),
        ("name: a-${{ aws.region }}", 1, "cannot hold a reference"),
        ("name: a\ndefaults:\n  IAMUser: {pth: null}\ntasks: [{kind: IAMUser, name: u}]", 3, "unknown field"),
        ("name: a\ntasks:\n- {kind: IAMPolicy, name: p, policy_document: true}", 3, "JSON object"),
        ("name: a\ntasks:\n- {kind: IAMRolePolicy, name: p, role: '', policy_document: {}}", 3, "no IAMRole"),
        ("name: a\naccount: 123", 2, "12 digits"),
        ("name: a\ntags: {'recon:owner': b}\ntasks:\n- {kind: IAMUser, name: u}", 4, "reserved"),
        ("name: a\ntasks:\n- {kind: IAMUser, name: u, region: eu-west-1}", 3, "no region"),
        ("name: a\noutputs:\n  x: ${{ oops", 3, "starts a reference"),
        ("name: a\noutputs:\n  x: ${{ env.RECON_UNSET }}", 3, "is not set"),
        ("name: a\nvariables: {v: }\noutputs:\n  x: ${{ var.v }}", 4, "has no value"),
        ("name: a\nvariables: {v: '${{ var.v }}'}\noutputs:\n  x: ${{ var.v }}", 4, "without end"),
        ("name: a\noutputs:\n  x: !file missing.txt", 3, "cannot be read"),
        ("name: a\noutputs:\n  x: !file empty.txt", 3, "is empty"),
        ("name: a\ndefaults:\n  IAMUser: {pth: /a/}", 3, "unknown field"),
    ],
)
def test_a_fault_is_named_with_its_line(write, text, line, words):
    write(" \n", "empty.txt")
    (problem,) = problems(write(text))
    assert (problem.line, words in problem.message) == (line, True), problem


@pytest.mark.parametrize(
    ("tasks", "words"),
    [
        ("- {kind: IAMUser, name: u}\n- {kind: IAMUser, name: v, depends_on: u}", "Did you mean 'IAMUser/u'?"),
        ("- {kind: IAMUser, name: u}\noutputs: {x: '${{ u.arn }}'}", "Did you mean 'IAMUser/u'?"),
        ("- {kind: IAMUser, name: u, path: '${{ vars.path }}'}", "var.NAME"),
        ("- {kind: IAMUser, name: u, path: '${{ path }}'}", "var.NAME"),
        ("- {kind: IAMPolicy, name: p, policy_document: policy.json}", "!file PATH"),
        ("- kind: IAMUser\n  name: u\n  kind: IAMUser\n  name: v", "start a new item"),
        ("- kind: IAMUser\n  name: *", "starts with *"),
        ("- {kind: DNSRecord, name: a.example.com, zone: Z123456789, alias: api}", "/A: alias: no task is called"),
        (
            "- {kind: VCP, name: v}\n- {kind: RouteTable, name: t, vpc: v}\noutputs: {x: '${{ VPC/v.id }}'}",
            "Did you mean 'VPC'?",
        ),
    ],
)
def test_a_common_slip_gets_one_error_that_shows_the_way_on(write, tasks, words):
    (problem,) = problems(write(f"name: a\ntasks:\n{tasks}"))
    assert words in str(problem)


def test_variables_that_double_are_refused(write):
    doubling = "\n".join(f"  v{n + 1}: ${{{{ var.v{n} }}}}${{{{ var.v{n} }}}}" for n in range(45))
    (problem,) = problems(write(f"name: a\nvariables:\n  v0: xxxxxxxx\n{doubling}\noutputs:\n  x: ${{{{ var.v45 }}}}"))
    assert "limit" in problem.message


def test_yaml_is_read_as_people_mean_it(write):
    text = "name: a\naccount: 012345678901\ntags: {a: no, b: 22:22, c: 2012-10-17, d: 1.10, e: 007, f: true}\n"
    clean = load(write(text))
    assert clean.graph().spec.tags == {"a": "no", "b": "22:22", "c": "2012-10-17", "d": "1.10", "e": "007", "f": "true"}
    assert clean.account == "012345678901"
    assert plain(load(write(b"\xef\xbb\xbf" + text.replace("\n", "\r\n").encode()))) == plain(clean)
    assert "UTF-8" in problems(write(text.encode("utf-16")))[0].message


def test_variables_have_defaults_files_and_overrides(write):
    manifest = write("""
        name: a
        variables: {x: 1, y: 1, z: 1, list: [a, b]}
        outputs: {all: "${{ var.x }}${{ var.y }}${{ var.z }} $${{ var.x }} ${HOME}", list: "${{ var.list }}"}
        """)
    deployment = load(manifest, var_files=[write("y: 2\nz: 2", "vars.yml")], variables={"z": "${{ IAMRole/x.arn }}"})
    assert deployment.graph().outputs == {"all": "12$${{ IAMRole/x.arn }} $${{ var.x }} ${HOME}", "list": ["a", "b"]}
    assert problems(manifest, variables={"lst": "1"})[0].remedy == "Did you mean 'list'?"


def test_a_variable_cannot_break_out_of_a_policy_file(write):
    write(json.dumps(allow(resource="${{ var.r }}")), "p.json")
    manifest = write("name: a\nvariables: {r: }\ntasks:\n- {kind: IAMPolicy, name: p, policy_document: !file p.json}")
    hostile = 'arn:x", "Action": "*'
    (task,) = load(manifest.parent, variables={"r": hostile}).graph().tasks.values()
    assert task.policy_document == allow(resource=hostile)


def test_a_fault_in_an_included_policy_names_that_file(write):
    write('{\n"Statement": [}', "p.json")
    (problem,) = problems(write("name: a\ntasks:\n- {kind: IAMPolicy, name: p, policy_document: !file p.json}"))
    assert (problem.file.endswith("p.json"), problem.line) == (True, 2)


def test_files_folders_and_python_merge(write, tmp_path):
    write("name: a\ntags: {x: 1}\ndefaults: {IAMUser: {path: /staff/}}\n---\ntasks: [{kind: IAMUser, name: u}]")
    write('{"name": "a", "tasks": [{"kind": "IAMUser", "name": "v", "path": "/"}]}', "more.json")
    script = write(
        """
        from reconciler import Deployment
        from reconciler.tasks import IAMUser
        deployment = Deployment(name="a", tasks=[IAMUser(name="w", depends_on=["IAMUser/u"])])
        """,
        "more.py",
    )
    tasks = load(tmp_path, script).graph().tasks
    assert {task.name: (task.path, task.tags) for task in tasks.values()} == {
        "u": ("/staff/", {"x": "1"}),
        "v": ("/", {"x": "1"}),
        "w": ("/staff/", {"x": "1"}),
    }


def test_a_python_files_error_has_its_line(write):
    (problem,) = problems(write("x = 1\nraise KeyError('oops')", "broken.py"))
    assert (problem.line, problem.message) == (2, "KeyError: 'oops'")


def test_a_name_may_hold_the_account(write):
    graph = load(
        write("""
        name: a
        tasks:
          - kind: IAMUser
            name: ci-${{ aws.account_id }}
        outputs:
          arn: ${{ IAMUser/ci-${{ aws.account_id }}.arn }}
        """)
    ).graph()
    assert graph.output_sources() == {"IAMUser/ci-(aws.account_id)"}


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("pw: CANARY", "given a single value"),
        ("v:", "has no value"),
        ("v: ''", "is empty"),
        ("v: !CANARY", "starts with !"),
    ],
)
def test_a_slip_in_a_variable_neither_leaks_nor_removes_anything(write, line, words):
    manifest = write(
        """
        name: a
        variables: {pw: {secrt: true}, v: {}}
        tasks:
          - {kind: IAMUser, name: u}
          - {kind: IAMUserPolicy, name: p, user: u, policy_document: "${{ var.v }}"}
        """.replace("v: {}", "v: '{}'")
    )
    found = str(problems(manifest, var_files=[write(line, "vars.yml")]))
    assert words in found and "CANARY" not in found


def test_variables_that_nest_too_deep_are_refused(write):
    nested = "\n".join(f"  v{n}: {'[' * 90}'${{{{ var.v{n + 1} }}}}'{']' * 90}" for n in range(20))
    assert (
        "limit"
        in problems(write(f"name: a\nvariables:\n{nested}\n  v20: x\noutputs:\n  x: ${{{{ var.v0 }}}}"))[0].message
    )


def test_tasks_with_no_name_are_called_by_their_kind(write):
    found = problems(write("name: shop\ntasks:\n- kind: IAMUser\n- kind: IAMUser\n"))
    assert [(each.line, each.task, each.path) for each in found] == [(n, "IAMUser", ("name",)) for n in (3, 4)]


@pytest.mark.parametrize(
    ("declared", "given", "words"),
    [
        ("{secret: true}", {"key": "CANARY"}, "cannot be a list or a mapping"),
        ("{secret: true, default: 'user:${{ var.other }}'}", None, "can refer only to"),
        ("[a]", "[a, CANARY]", "only looks like one"),
    ],
)
def test_a_variable_that_would_be_sent_as_other_text_is_refused(write, declared, given, words):
    manifest = write(f"name: a\nvariables:\n  other: {{secret: true}}\n  v: {declared}")
    (problem,) = problems(manifest, variables={"v": given})
    assert problem.line == 4 and words in problem.message and "CANARY" not in str(problem)


@pytest.mark.parametrize("value", ["$", "a$${{ b.c }}$", "${{ var.other }}", "${{", "${{ $ }}"])
def test_a_given_secret_is_plain_text(write, value):
    assert load(write("name: a\nvariables: {v: {secret: true}}"), variables={"v": value}).secrets == {"v": value}
