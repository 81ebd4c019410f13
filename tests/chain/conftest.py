import pytest

from experiments.homes import homes_in
from fedtrail.services.chain import throwaway_chain


@pytest.fixture
def homes(tmp_path):
    with homes_in(tmp_path) as fresh:
        yield fresh


@pytest.fixture
def own_anvil():
    """A chain that a test may mine on and roll back."""
    with throwaway_chain("anvil") as node:
        yield node
