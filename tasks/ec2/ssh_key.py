import re
from collections.abc import Hashable, Iterator, Mapping
from typing import Annotated, Any, Self

from reconciler.engine import Changes, Check, Immutable, Output, Outputs, Required, compared_as, matches, model
from reconciler.targets import terraform
from reconciler.targets.aws import Api, Aws, AwsCloud
from reconciler.targets.cloudformation import Cfn
from reconciler.targets.terraform import Block, Terraform, Tf
from reconciler.tasks.vpc.resource import Ec2Resource, Listing, ec2_permissions


def _public_key(text: str) -> str:
    if "PRIVATE KEY" in text:
        raise ValueError("is a private key; give the public one, which is in the .pub file")
    if not re.fullmatch(r"ssh-(rsa|ed25519) +AAAA[A-Za-z0-9+/]+=*( .*)?", text.strip()):
        raise ValueError("must be one line that starts with ssh-ed25519 or ssh-rsa, as in a .pub file")
    return text.strip()


@model
class SSHKey(Ec2Resource):
    """The public half of an SSH key, which EC2 gives to new instances. recon never handles the private half."""

    types = (Cfn("AWS::EC2::KeyPair"), Tf("aws_key_pair", lambda live: live.name))
    resource_type, id_prefix = "key-pair", "key"
    listing = Listing("describe_key_pairs", "KeyPairs", "KeyPairId", "key-pair-id")
    permissions = ec2_permissions("DescribeKeyPairs", "ImportKeyPair DeleteKeyPair")

    name: Annotated[
        str,
        Immutable,
        matches(r"[ -~]{1,255}", "at most 255 ASCII characters"),
        Aws("KeyName"),
        Tf("key_name"),
        Output(Cfn("Ref"), Tf("key_name")),
        "Unique in the region.",
    ]
    public_key: Annotated[
        str | None,
        Required,
        Immutable,
        Check(_public_key),
        compared_as(lambda key: key.split()[:2]),  # EC2 puts the key's name in place of its comment
        Api("PublicKeyMaterial", str.encode, str.strip, reply="PublicKey"),
        Cfn("PublicKeyMaterial"),
        "An Ed25519 or RSA key in OpenSSH's form, such as `!file id_ed25519.pub`.",
    ] = None

    id = Output(Cfn("KeyPairId"), Tf("key_pair_id"))
    fingerprint = Output(Cfn("KeyFingerprint"))

    def key(self) -> Hashable:
        return self.name

    @classmethod
    def from_outside(cls, text: str, attribute: str) -> str | None:
        """Instances know a key by its name alone, so any other name may be that of one outside."""
        return re.sub(r"^arn:[^:]+:ec2:[^:]*:[^:]*:key-pair/", "", text)

    @classmethod
    def exists_outside(cls, cloud: AwsCloud, text: str) -> bool:
        return cloud.by_output(cls, "name", cls.from_outside(text, "name")) is not None

    @classmethod
    def items(cls, cloud: AwsCloud, ids: list[str] | None = None) -> list[Any]:
        return cls.api(cloud).pages("describe_key_pairs", "KeyPairs", IncludePublicKey=True)

    @classmethod
    def from_item(cls, item: Mapping[str, Any], outputs: Outputs | None = None, **fields: Any) -> Self:
        return super().from_item(item, {"fingerprint": item["KeyFingerprint"]})

    def notes(self, cloud: AwsCloud, actual: Self | None, changes: Changes) -> Iterator[str]:
        if actual and "public_key" in changes:
            yield "running instances go on accepting the old key: only new ones get this one"

    def create(self, cloud: AwsCloud) -> Self:
        made = self.create_call(cloud, "import_key_pair")
        return self.created(id=made["KeyPairId"], fingerprint=made["KeyFingerprint"])

    def delete(self, cloud: AwsCloud) -> None:
        self.api(cloud).delete_key_pair(KeyName=self.name)


@terraform.render.register
def _(key: SSHKey, module: Terraform) -> Iterator[Block]:
    # Terraform does not read the key when it imports one, and would replace it.
    yield Block.of(key, lifecycle={"ignore_changes": ["public_key"]}) if key.task_id in module.live else Block.of(key)


@terraform.lookup.register
def _(key: SSHKey, module: Terraform) -> Block:
    return Block("aws_key_pair", {"key_pair_id": key.existing_id} if key.existing_id else {"key_name": key.name})
