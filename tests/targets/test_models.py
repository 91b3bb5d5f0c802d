import pytest
from botocore.loaders import Loader

from reconciler.engine.registry import all_kinds
from reconciler.targets.aws.models import model_loader

SERVICES = sorted({"sts", "ssm", *(kind.service for kind in all_kinds() if kind.provider.name == "aws")})


def without_prose(value):
    if isinstance(value, list):
        return list(map(without_prose, value))
    if not hasattr(value, "items"):
        return value
    return {
        key: without_prose(item)
        for key, item in value.items()
        if not (key == "documentation" and isinstance(item, str))
    }


@pytest.mark.parametrize("service", SERVICES)
def test_a_model_is_botocores_own_but_for_its_prose(service):
    ours, theirs = (
        loader.load_service_model(service, "service-2") for loader in (model_loader.__wrapped__(), Loader())
    )
    assert without_prose(ours) == without_prose(theirs)


def test_the_endpoints_are_botocores_own():
    ours, theirs = (loader.load_data("endpoints") for loader in (model_loader.__wrapped__(), Loader()))
    assert without_prose(ours) == without_prose(theirs)
