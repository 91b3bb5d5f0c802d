import pytest

from support.consul import ConsulError
from support.contract import write_manifest


class Shop:
    """A deployment against a real agent, through the command line."""

    def __init__(self, consul, recon, folder):
        self.consul, self.recon, self.folder, self.wire = consul, recon, folder, consul.wire

    def declare(self, *tasks, **settings):
        self.manifest = write_manifest(self.folder, list(tasks), **settings)
        return self

    def run(self, command, *options, code=0):
        return self.recon(command, "-f", self.manifest, *options).expect(code)

    def apply(self, *options):
        result = self.run("update", "--yes", *options)
        self.run("diff")
        return result

    def refusal(self, *options, command="update"):
        """The error of an apply that must write nothing."""
        self.wire.clear()
        error = self.run(command, "--yes", *options, code=1).err
        assert self.wire.count("consul:[PD]* /v1/acl/*") == 0
        return error

    def listed(self, plural):
        """All but what the agent starts with."""
        own = self.consul.api("GET", "/v1/acl/token/self")["AccessorID"]
        items = {each.get("ID") or each["AccessorID"]: each for each in self.consul.api("GET", f"/v1/acl/{plural}")}
        return [item for id_, item in items.items() if id_ != own and not id_.startswith("00000000-0000-0000")]

    def secret(self):
        (token,) = self.listed("tokens")
        return self.consul.api("GET", f"/v1/acl/token/{token['AccessorID']}")["SecretID"]

    def access(self, secret, key):
        """What a token can really do with a key: "rw", "r" or nothing."""
        self.consul.api("PUT", f"/v1/kv/{key}", "value")
        allowed = ""
        for letter, method in (("r", "GET"), ("w", "PUT")):
            try:
                self.consul.api(method, f"/v1/kv/{key}", token=secret)
                allowed += letter
            except ConsulError as error:
                assert str(error).startswith(("403", "404")), error
        return allowed

    def token_by_hand(self, rules):
        policy = self.consul.api("PUT", "/v1/acl/policy", {"Name": "by-hand", "Rules": rules})
        return self.consul.api("PUT", "/v1/acl/token", {"Description": "by hand", "Policies": [{"ID": policy["ID"]}]})


@pytest.fixture
def shop(consul, recon, tmp_path):
    return Shop(consul, recon, tmp_path)
