"""A fresh deployment whose members' keys are all at hand."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass

from fedtrail.chain.client import Chain
from fedtrail.chain.deploy import admit_first_operator, deploy_contracts
from fedtrail.devnet.chain import throwaway_chain
from fedtrail.devnet.kubo import throwaway_kubo
from fedtrail.ipfs.kubo import Kubo, KuboNode
from fedtrail.protocol.keys import Key
from fedtrail.protocol.members import Role
from fedtrail.roles import operator
from fedtrail.roles.actor import Actor


@dataclass(frozen=True)
class LocalConsortium:
    """Its members share one view of the chain and one node, but never a key."""

    chain: Chain
    kubo: Kubo
    node: KuboNode
    operator: Actor

    def admit(self, name: str, roles: Role) -> Actor:
        key = Key.generate()
        operator.admit(self.operator, key.certified(self.chain.ledger.domain), roles, name)
        return Actor(self.chain, self.kubo, [key], quiet=True)


@contextmanager
def consortium_on(url: str, node: KuboNode) -> Iterator[LocalConsortium]:
    """Deploy on a development chain that is already running."""
    key = Key.generate()
    deployment = deploy_contracts(url, key)
    with closing(Chain(deployment)) as chain, node.client() as kubo:
        admit_first_operator(chain, key, "operator", Role(0))
        yield LocalConsortium(chain, kubo, node, Actor(chain, kubo, [key], quiet=True))


@contextmanager
def throwaway_consortium() -> Iterator[LocalConsortium]:
    """Start a chain and a Kubo node, deploy, and remove it all afterwards."""
    with (
        throwaway_chain() as chain,
        throwaway_kubo() as node,
        consortium_on(chain.url, node) as consortium,
    ):
        yield consortium
