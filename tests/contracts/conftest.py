import pytest

from fedtrail.devnet.chain import throwaway_chain


@pytest.fixture(scope="module", params=["anvil", "ganache"])
def node(request):
    with throwaway_chain(request.param) as own:  # Its own, because these tests move its clock.
        yield own
