from dataclasses import replace
from pathlib import Path

import pytest

from fedtrail.chain import contracts
from fedtrail.chain.gas import DEPLOYMENT_GAS
from fedtrail.devnet.compiler import compile_contracts
from fedtrail.errors import InputError
from fedtrail.protocol.kinds import Kind
from fedtrail.protocol.members import Role
from fedtrail.protocol.terms import Area
from tests.contracts.world import ANN, NORTH, TERMS, World

UPDATE_GAS = 64_700
SLACK = 220  # The one that fills its list costs less, and so does a zero byte in a hash.


def test_update_gas_matches_its_snapshot_whatever_the_members_and_rounds(anvil):
    world = World(anvil.url)
    for size, rounds in ((1, 8), (40, 2)):
        others = [world.admit(Role.PARTICIPANT) for _ in range(size - 1)]
        task = world.start(areas=(Area(NORTH, (ANN, *others)),), rounds=rounds)
        while not task.ended:
            if world.send(world.owed()).kind is Kind.UPDATE:
                assert abs(world.receipt.gas_used - UPDATE_GAS) <= SLACK


def test_every_deploying_transaction_fits_a_block_of_besus_tutorial(anvil):
    chain = World(anvil.url).chain
    rpc, first = chain.rpc, chain.deployment.block
    blocks = (
        rpc.call("eth_getBlockByNumber", hex(number), False) for number in range(first, first + 5)
    )
    assert (
        4_000_000 < max(int(block["gasUsed"], 16) for block in blocks) < DEPLOYMENT_GAS < 4_700_000
    )


def test_shipped_contracts_are_the_compiled_sources():
    assert compile_contracts(Path(__file__).parents[2] / "contracts") == contracts.compiled()


def test_task_too_large_for_one_transaction_is_refused_clearly(anvil):
    world = World(anvil.url)
    areas = tuple(Area(NORTH, tuple(range(9 * area, 9 * area + 9))) for area in range(250))
    opening = world.opening(replace(TERMS, areas=areas))
    with pytest.raises(InputError, match="fewer areas or participants"):
        world.chain.sender.submit(
            world.chain.deployment.registry, world.payer, opening.kind, world.sign(opening), None
        )
