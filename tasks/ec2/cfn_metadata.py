"""The fields that only CloudFormation can carry: a machine's Metadata, and the user data that acts on it."""

from collections.abc import Iterator, Mapping
from typing import Annotated, Any

from reconciler.engine import Local, Model, Problem, model
from reconciler.engine.model import plain
from reconciler.engine.references import texts
from reconciler.targets.terraform import Tf
from reconciler.tasks.ec2.cfn_authentication import Authentication
from reconciler.tasks.ec2.cfn_bootstrap import Bootstrap
from reconciler.tasks.ec2.cfn_init import Init, Meta, undefined

_INIT, _AUTHENTICATION = "AWS::CloudFormation::Init", "AWS::CloudFormation::Authentication"
_ONLY_IN_A_STACK = "exists only in a CloudFormation stack: use --target=cloudformation, or do the set-up in user_data"
_REFUSED = Tf.refused(_ONLY_IN_A_STACK)


@model
class StackMetadata(Model):
    init: Annotated[Init | None, Local, _REFUSED, "What cfn-init sets up. CloudFormation only."] = None
    authentication: Annotated[
        Mapping[str, Authentication] | None, Local, _REFUSED, "By name: how cfn-init signs in. CloudFormation only."
    ] = None
    metadata: Annotated[
        Mapping[str, Any] | None, Local, _REFUSED, "Free-form Metadata of the resource. CloudFormation only."
    ] = None
    bootstrap: Annotated[
        Bootstrap | None, Local, _REFUSED, "Writes user data that runs cfn-init and cfn-signal. CloudFormation only."
    ] = None

    def rendered_metadata(self) -> dict[str, Any]:
        credentials = {name: Meta.render(each) for name, each in (self.authentication or {}).items()}
        return {
            **(self.metadata or {}),
            _INIT: self.init and self.init.rendered(),
            _AUTHENTICATION: credentials or None,
        }

    def refusals_outside_a_stack(self) -> Iterator[Problem]:
        return (Problem(_ONLY_IN_A_STACK, path=(name,)) for name in self._declared())

    def _declared(self) -> dict[str, Any]:
        return {name: value for name in StackMetadata.fields() if (value := getattr(self, name)) is not None}

    def metadata_problems(self) -> Iterator[Problem]:
        for key, field in ((_INIT, "init"), (_AUTHENTICATION, "authentication")):
            if key in (self.metadata or {}):
                yield Problem("would go unchecked here", f"Write it in the field `{field}`.", ("metadata", key))
        for path, text in texts(plain(self._declared())):
            if path[-1] == text and (text == "Ref" or text.startswith("Fn::")):
                remedy = "For another task's value, write ${{ Kind/name.attribute }}."
                yield Problem("is a key that CloudFormation would run as a function", remedy, path)
        for name, config in self.init.configs.items() if self.init else ():
            for place, file in (config.files or {}).items():
                if file.authentication is not None:
                    path = ("init", "configs", name, "files", place, "authentication")
                    yield from undefined("authentication", file.authentication, self.authentication or {}, path)
        if self.bootstrap and not self.init:
            yield Problem("has nothing to run", "Add `init`.", ("bootstrap",))
        elif self.bootstrap and self.init:
            sets = self.init.config_sets or {}
            for name in self.bootstrap.config_sets or (["default"] if sets else []):
                yield from undefined("config set", name, sets, ("bootstrap", "config_sets"))
