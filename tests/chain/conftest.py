import pytest

from fedtrail.devnet.chain import throwaway_chain
from fedtrail.simulation.deployment import consortium_on
from tests.chain.proxy import running
from tests.chain.relay import Relay
from tests.harness.homes import homes_in


@pytest.fixture
def homes(tmp_path):
    with homes_in(tmp_path) as fresh:
        yield fresh


@pytest.fixture
def own_anvil():
    """A chain that a test may mine on and roll back."""
    with throwaway_chain("anvil") as node:
        yield node


@pytest.fixture
def own(own_anvil, kubo_node):
    with consortium_on(own_anvil.url, kubo_node) as fresh:
        yield fresh


@pytest.fixture
def relay(own_anvil):
    with running(Relay(own_anvil)) as proxy:
        yield proxy
