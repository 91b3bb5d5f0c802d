"""How far a plan looks for our things among other people's."""

from reconciler.engine import Problem
from reconciler.targets.aws import AwsCloud


def searches_everything(cloud: AwsCloud) -> bool:
    """A run that deletes or imports spares no call. Any other is repeated too often for that."""
    return cloud.importing or cloud.run.options.prune or cloud.run.options.destroy


def warn_of_narrow_search(cloud: AwsCloud, kind: type, cause: str) -> None:
    message = f"{kind.__name__} leftovers may be missed: {cause}"
    cloud.run.warnings.append(Problem(message, "`recon diff --prune` searches everything."))


def searches_others(cloud: AwsCloud, kind: type, parents: str, is_cheap: bool) -> bool:
    """Whether to look inside the parents that are neither ours nor declared."""
    if not cloud.sweeping:
        return False
    if not (wide := is_cheap or searches_everything(cloud)):
        warn_of_narrow_search(cloud, kind, f"{parents} were not searched")
    return wide
