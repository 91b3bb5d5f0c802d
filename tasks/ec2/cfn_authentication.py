"""AWS::CloudFormation::Authentication: how cfn-init signs in to fetch files and sources."""

from collections.abc import Iterator, Sequence
from typing import Annotated, Literal

from reconciler.engine import Link, Model, Problem, Sensitive, To, model
from reconciler.tasks.ec2.cfn_init import Meta
from reconciler.tasks.iam import IAMRole

_FIELDS = {"S3": {"role", "access_key_id", "secret_key", "buckets"}, "basic": {"username", "password", "uris"}}


@model
class Authentication(Model):
    """Credentials for S3, by role or by keys, or for HTTP basic authentication."""

    type: Annotated[Literal["S3", "basic"], "The scheme."]
    role: Annotated[
        Link | None, To(IAMRole, "name"), Meta("roleName"), "S3: the role in the machine's instance profile."
    ] = None
    access_key_id: Annotated[str | None, "S3: an access key's id, in place of a role."] = None
    secret_key: Annotated[str | None, Sensitive, "S3: that key's secret."] = None
    buckets: Annotated[Sequence[str] | None, "S3: the names of the buckets that it is used for."] = None
    username: Annotated[str | None, "Basic: the user."] = None
    password: Annotated[str | None, Sensitive, "Basic: the password."] = None
    uris: Annotated[Sequence[str] | None, "Basic: the hosts or URL prefixes that it is used for."] = None

    def validate(self) -> Iterator[Problem]:
        given = {field.name for field, value in self.set_fields() if value}
        for name in sorted(given - _FIELDS[self.type] - {"type"}):
            yield Problem(f"does not apply to the type {self.type}", path=(name,))
        if self.type == "basic":
            if not given >= {"username", "password"}:
                yield Problem("needs username and password")
        elif given & _FIELDS["S3"] - {"buckets"} not in ({"role"}, {"access_key_id", "secret_key"}):
            yield Problem("needs either role, or access_key_id and secret_key")
