from contextlib import ExitStack, closing

from fedtrail.devnet.kubo import throwaway_kubo
from fedtrail.ipfs.kubo import Kubo
from fedtrail.ipfs.swarm import connect_peers, new_swarm_key, swarm_addresses
from fedtrail.protocol.kinds import Purpose
from fedtrail.simulation.deployment import consortium_on
from fedtrail.simulation.plan import start_simulation
from tests.toy import toy_plan


def test_participants_that_reach_only_the_servers_share_the_rotation_secret(anvil):
    with ExitStack() as stack:
        key = new_swarm_key()
        hub, *leaves = (stack.enter_context(throwaway_kubo(key)) for _ in range(3))
        consortium = stack.enter_context(consortium_on(anvil.url, hub))
        simulation = start_simulation(consortium, toy_plan(sizes=(1, 1), rounds=1, clustering=True))
        for role, node in zip(simulation.participants, leaves, strict=True):
            assert connect_peers(node, swarm_addresses(hub)) == []
            role.actor.kubo = stack.enter_context(closing(Kubo(node.url, node.token)))
        task, (dealer, other) = simulation.task, simulation.participants
        while (Purpose.ROTATION, 0) not in task.channels:
            for role in (
                (*simulation.participants, *simulation.others) if len(task.rounds) < 2 else [dealer]
            ):
                role.step(task)
        (channel,) = task.channels[Purpose.ROTATION, 0]
        for _ in range(30):  # It waits a second each time.
            simulation.global_server.step(task)
        secrets = (role.actor.reader.channel_key(channel) for role in (dealer, other))
        assert len({secret.private_bytes_raw() for secret in secrets}) == 1
