import pytest

import shardplan


@pytest.fixture(scope="module")
def client():
    """Of a private server, whatever the environment names."""
    with pytest.MonkeyPatch.context() as patch:
        patch.delenv("SHARDPLAN_SERVER", raising=False)
        with shardplan.Client() as private:
            yield private
