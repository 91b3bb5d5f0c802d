import pytest

from support.contract import write_manifest


@pytest.fixture
def run(aws, recon, tmp_path):
    def run(tasks, *arguments, **settings):
        aws.wire.clear()
        return recon(*arguments, "-f", write_manifest(tmp_path, tasks, **settings))

    return run
