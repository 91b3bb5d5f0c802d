import boto3
import pytest

from reconciler.targets.aws.actions import iam_action
from support.contract import all_examples, deployment_of
from support.inventory import account_contents, agent_contents

# By service, the argument that names what a call is authorised on. The first that a call has counts.
RESOURCES = {
    "iam": [
        ("InstanceProfileName", "arn:aws:iam::1:instance-profile/{}"),
        ("RoleName", "arn:aws:iam::1:role/{}"),
        ("UserName", "arn:aws:iam::1:user/{}"),
        ("PolicyName", "arn:aws:iam::1:policy/{}"),
        ("PolicyArn", "{}"),
        ("OpenIDConnectProviderArn", "{}"),
        ("Url", "arn:aws:iam::1:oidc-provider/{}"),
    ],
    "s3": [("Bucket", "arn:aws:s3:::{}")],
    "ssm": [("Name", "arn:aws:ssm:r:1:parameter{}"), ("Path", "arn:aws:ssm:r:1:parameter{}/")],
}


def pytest_generate_tests(metafunc):
    if "example" in metafunc.fixturenames:
        examples = [each for each in all_examples() if not (each.offline_only and "world" in metafunc.fixturenames)]
        metafunc.parametrize("example", examples, ids=lambda example: example.id)


@pytest.fixture(scope="session")
def recording_session():
    """One session, so that service models load once. `calls` lists each call's IAM action and resource."""
    session = boto3.Session(aws_access_key_id="testing", aws_secret_access_key="testing")
    session.calls, session.keeps_clients = [], True

    def record(model, params, **_):
        service = model.service_model.service_name
        resource = next((arn.format(params[name]) for name, arn in RESOURCES.get(service, ()) if name in params), "")
        session.calls.append((iam_action(service, model.name), resource.replace("https://", "")))

    session.events.register("before-parameter-build", record)
    return session


class World:
    """An example's server, and deployments of it."""

    def __init__(self, example, server, session, folder):
        self.example, self.server, self.session, self.folder = example, server, session, folder
        self.wire = server.wire

    def deployment(self, task=None, **settings):
        tasks = [*self.example.given, *([task] if task else [])]
        return deployment_of(self.folder, tasks, self.session, **settings)

    def contents(self):
        services = {"ssm", *(type(task).service for task in self.deployment(self.example.emulated()).tasks)}
        return (account_contents if self.example.kind.provider.name == "aws" else agent_contents)(self.server, services)


@pytest.fixture
def world(example, request, recording_session, tmp_path):
    recording_session.calls.clear()
    return World(example, request.getfixturevalue(example.kind.provider.name), recording_session, tmp_path)
