"""Event patterns."""

from collections.abc import Mapping
from typing import Annotated, Any

from reconciler.engine import Check, Json, Parse, compared_as
from reconciler.engine.compare import as_json
from reconciler.targets.aws import Api
from reconciler.targets.cloudformation import Cfn
from reconciler.targets.terraform import Tf
from reconciler.tasks.policy import decoded_json, policy_text, read_json_text


def _check_shape(pattern: Mapping[str, Any], path: str = "") -> None:
    for key, value in pattern.items():
        if not (value and isinstance(value, dict | list)):
            raise ValueError(f"{path}{key} must be a list of the values to match, or a mapping of further fields")
        if isinstance(value, dict):
            _check_shape(value, f"{path}{key}.")


def _checked(pattern: dict[str, Any]) -> dict[str, Any]:
    _check_shape(pattern)
    if not isinstance(accounts := pattern.get("account"), list):
        return pattern
    # An unquoted account id was read as a number, which would never match.
    return pattern | {"account": [str(each).zfill(12) if isinstance(each, int) else each for each in accounts]}


def _document(pattern: Any) -> Json | None:
    return Json(pattern) if pattern else None


Pattern = Annotated[
    Mapping[str, Any] | str | None,
    Parse(read_json_text),
    Check(_checked, early=True),
    compared_as(as_json),
    Api("", lambda pattern: policy_text(pattern) if pattern else None, decoded_json),
    Cfn("", _document),
    Tf("", _document),
]
