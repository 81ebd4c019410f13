"""Deploying the contracts, and admitting their first operator."""

import secrets
from contextlib import closing

from fedtrail.chain import contracts
from fedtrail.chain.client import Chain
from fedtrail.chain.deployment import Deployment
from fedtrail.chain.rpc import Rpc
from fedtrail.chain.sender import Sender
from fedtrail.protocol.keys import Key
from fedtrail.protocol.members import Role, admission
from fedtrail.protocol.records import Kind, Statement

_CONFIRMATIONS = 2


def deploy_contracts(url: str, key: Key, confirmations: int | None = None) -> Deployment:
    """Deploy all four contracts in one transaction. `found` then completes the deployment."""
    with closing(Rpc(url)) as rpc:
        sender, nonce = Sender(rpc), secrets.token_bytes(32)
        if confirmations is None:
            confirmations = 0 if sender.development_chain else _CONFIRMATIONS
        sender.fund(key.public.address)
        registry = sender.web3.eth.contract(**contracts.compiled()["KeyRegistry"])
        code = bytes.fromhex(registry.constructor(nonce).data_in_transaction[2:])
        receipt = sender.transact(key, None, code)
        return Deployment(
            format=1,
            rpc=url,
            chain_id=sender.chain_id,
            registry=str(receipt["contractAddress"]),
            nonce=nonce.hex(),
            block=receipt["blockNumber"],
            confirmations=confirmations,
        )


def found(chain: Chain, key: Key, name: str, roles: Role) -> None:
    """Admit the deployer as member 1 and operator, unless that has been done."""
    if not chain.sync().members.by_id:
        details = admission(key.certified(chain.ledger.domain), roles, name)
        chain.send(key, Statement(kind=Kind.ADMIT, author=1, details=details))
