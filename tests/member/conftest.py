import pytest

from tests.harness.homes import homes_in
from tests.member.members import Members


@pytest.fixture
def homes(tmp_path):
    with homes_in(tmp_path) as fresh:
        yield fresh


@pytest.fixture
def members(homes, consortium):
    return Members.of(homes, consortium)


@pytest.fixture
def operator(homes, anvil, kubo_node):
    """Homes in which `operator` has deployed on the shared chain, and admitted `harbour`."""
    for name in ("operator", "harbour"):
        homes.lend_node(name, kubo_node)
    homes.run("operator", "deploy", anvil.url, "--out", "deployment.json")
    roles = ("--role", "participant,area-server")
    homes.run("harbour", "member", "request", "harbour", *roles, "--join", "deployment.json")
    homes.run("operator", "member", "admit", "--yes", "request.json")
    homes.write("harbour.data", "1")
    return homes
