"""How far a plan looks for our things inside parents that are neither ours nor declared."""

from reconciler.targets.aws import AwsCloud

SPARE_CALLS = 10


def searches_others(cloud: AwsCloud, calls: int) -> bool:
    """A run that deletes must find everything. Any other looks only where that is cheap, as every plan pays for it."""
    options = cloud.run.options
    return cloud.importing or (cloud.sweeping and (options.prune or options.destroy or calls <= SPARE_CALLS))
