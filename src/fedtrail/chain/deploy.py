"""Deploying the contracts, and admitting their first operator."""

import logging
import secrets
from contextlib import closing

from fedtrail.chain import contracts
from fedtrail.chain.blocks import BlockHeader, BlockIntervals, finalized_number, read_block
from fedtrail.chain.client import Chain
from fedtrail.chain.deployment import Deployment
from fedtrail.chain.gas import DEPLOYMENT_GAS
from fedtrail.chain.rpc import ChainRpc, RpcError
from fedtrail.chain.sender import Sender
from fedtrail.errors import FedtrailError
from fedtrail.protocol.keys import Key
from fedtrail.protocol.kinds import Kind
from fedtrail.protocol.members import Role, admission
from fedtrail.protocol.records import Statement
from fedtrail.protocol.versions import NEWEST
from fedtrail.support.retry import wait_until

_CONFIRMATIONS = 2
_FINALITY_TRIES = 5
_NEXT_BLOCK_SECONDS = 60.0  # Five of Ethereum's slots.
_LONGEST_WAIT = 1800.0

log = logging.getLogger(__name__)


def deploy_contracts(url: str, key: Key, confirmations: int | None = None) -> Deployment:
    """Deploy the contracts, a transaction each. Their first record must come from `key`."""
    with closing(ChainRpc(url)) as rpc:
        sender, nonce = Sender(rpc), secrets.token_bytes(32)
        _require_fit(read_block(rpc), DEPLOYMENT_GAS)
        if confirmations is None:  # First, so that an interruption loses no deployment.
            confirmations = 0 if sender.development_chain else _confirmations(rpc)
        sender.fund(key.public.address)
        try:
            receipt = sender.transact(key, None, contracts.creation_code(nonce), DEPLOYMENT_GAS)
            for call in contracts.installations():
                sender.transact(key, receipt.created, call, DEPLOYMENT_GAS)
        except RpcError as error:
            raise FedtrailError(
                f"{error}. The contracts need a chain that has the Shanghai rules, takes "
                "transactions from this account, and has blocks of at least 4.6 million gas."
            ) from None
        return Deployment(
            format=NEWEST,
            rpc=url,
            chain_id=sender.transactions.chain_id,
            registry=str(receipt.created),
            nonce=nonce.hex(),
            block=receipt.block,
            confirmations=confirmations,
        )


def _require_fit(block: BlockHeader, gas: int) -> None:
    lacks = []
    if block.base_fee is None:
        lacks.append("its rules are older than London")
    if block.gas_limit < gas:
        lacks.append(f"its blocks hold {block.gas_limit:,} gas")
    if lacks:
        raise FedtrailError(
            f"The contracts cannot be deployed on this chain: {' and '.join(lacks)}. They need the "
            "Shanghai rules, and blocks of at least 4.6 million gas. The genesis file sets both "
            "(londonBlock, shanghaiTime, gasLimit); fedtrail's docs/networks.md has one for Besu."
        )


def _confirmations(rpc: ChainRpc) -> int:
    """The blocks after which a record is built on, if the node has not called it final by then."""
    for _ in range(_FINALITY_TRIES):
        # In this order, a block that comes in between never makes finality look immediate.
        finalized, latest = finalized_number(rpc), read_block(rpc)
        if latest.bft or (finalized == latest.number and not latest.difficulty):
            log.info("This chain's blocks are final at once, so records need no confirmations.")
            return 0
    if not _grows(rpc):
        return 0
    if finalized is None or finalized >= latest.number:
        return _CONFIRMATIONS
    lag = latest.number - finalized
    log.info("Records will be built on once they are finalized, about %d blocks later.", lag)
    return 2 * lag + _CONFIRMATIONS  # Finality moves in steps, and should always come first.


def _grows(rpc: ChainRpc) -> bool:
    """Whether more blocks come by themselves. If not, waiting for confirmations would never end."""
    block = rpc.number("eth_blockNumber")
    log.info("The chain is at block %d. Waiting for the next.", block)
    idle = BlockIntervals.before(rpc, block).idle or 0
    timeout = max(_NEXT_BLOCK_SECONDS, min(3 * idle, _LONGEST_WAIT))
    if not (grows := wait_until(lambda: rpc.number("eth_blockNumber") > block, 0.25, timeout)):
        log.info("None came, so records will be built on as soon as they are mined.")
    return grows


def admit_first_operator(chain: Chain, key: Key, name: str, roles: Role) -> None:
    """Admit the deployer as member 1 and operator, unless that has been done."""
    if not chain.sync().members.by_id:
        body = admission(key.certified(chain.ledger.domain), roles, name)
        chain.send(key, Statement(kind=Kind.ADMIT, author=1, body=body))
