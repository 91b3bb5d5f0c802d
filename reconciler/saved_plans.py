"""A reviewed plan in a file. It holds digests, not orders: applying plans again, and refuses if anything has moved."""

import json
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from reconciler.deployment import Deployment
from reconciler.engine.apply import differences, fingerprints
from reconciler.engine.plan import Plan
from reconciler.errors import Problem, ReconError
from reconciler.files import read_text, write_text
from reconciler.views.data import plan_data

FORMAT_VERSION = 1
_SHAPE = {"deployment": str, "places": dict, "options": dict, "work": dict, "source": dict}
_OPTIONS = {"prune": bool, "adopt": bool, "destroy": bool, "only": list, "replace": list, "max_deletes": int | None}
_AGAIN = "Save and review a new plan."


def save_plan(plan: Plan, path: str | os.PathLike[str], source: Mapping[str, Any] = {}) -> None:
    """`source` is for the caller: the command line keeps there how it loaded the manifest."""
    if Path(path).is_file() and (text := read_text(Path(path)).strip()) and '"recon_plan"' not in text[:100]:
        raise ReconError(Problem("exists, and is not a saved plan", "Name another file.", file=str(path)))
    saved = {
        "recon_plan": FORMAT_VERSION,
        "deployment": plan.deployment,
        "places": _places(plan),
        "source": source,
        "options": {name: getattr(plan.run.options, name) for name in _OPTIONS},
        "work": fingerprints(plan),
        "plan": plan_data(plan),
    }
    write_text(Path(path), json.dumps(saved, indent=2, default=list) + "\n")


def read_saved(path: str | os.PathLike[str]) -> dict[str, Any]:
    def refusal(message: str) -> ReconError:
        return ReconError(Problem(message, "Write one with `recon diff --save FILE`.", file=str(path)))

    try:
        saved = json.loads(read_text(Path(path)))
        version = saved["recon_plan"]
    except (ValueError, KeyError, TypeError, RecursionError):
        raise refusal("is not a saved plan") from None
    if version != FORMAT_VERSION:
        raise refusal(f"is a plan of format {version!r}, and this recon reads format {FORMAT_VERSION}")
    if not (
        _fits(saved, _SHAPE)
        and _fits(saved["options"], _OPTIONS)
        and _fits(saved["work"], dict.fromkeys(saved["work"], str))
    ):
        raise refusal("is a damaged plan")
    return dict(saved)


def load_plan(deployment: Deployment, path: str | os.PathLike[str]) -> Plan:
    """The deployment's plan now, provided that it is the one that was saved."""
    saved = read_saved(path)
    if saved["deployment"] != deployment.name:
        raise ReconError(Problem(f"is a plan for {saved['deployment']}, not {deployment.name}", file=str(path)))
    plan = deployment.plan(**{name: saved["options"].get(name) for name in _OPTIONS})
    if saved["places"] != (places := _places(plan)):
        then, now = (" and ".join(map(str, each.values())) for each in (saved["places"], places))
        raise ReconError(Problem(f"was made for {then}, not {now}", _AGAIN, file=str(path)))
    if moved := list(differences(saved["work"], fingerprints(plan))):
        raise PlanMoved(plan, Problem("is out of date, and nothing was changed", _AGAIN, file=str(path)), *moved)
    return plan


class PlanMoved(ReconError):
    """`plan` is the plan as it would be now."""

    def __init__(self, plan: Plan, *problems: Problem) -> None:
        super().__init__(*problems)
        self.plan = plan


def _fits(values: Mapping[str, Any], shape: Mapping[str, Any]) -> bool:
    return all(isinstance(values.get(name), type_) for name, type_ in shape.items())


def _places(plan: Plan) -> dict[str, str]:
    return {name: provider.place() for name, provider in plan.run.providers.items()}
