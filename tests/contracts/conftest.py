import pytest

from fedtrail.devnet.chain import throwaway_chain


@pytest.fixture(scope="module")
def node(request):
    """The chain that `--chain` names. Each file has its own, because its tests move the clock."""
    with throwaway_chain(request.config.getoption("--chain")) as own:
        yield own
