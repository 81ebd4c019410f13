"""The client's quick questions. They need no password, no Kubo node and no NumPy."""

from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass
from typing import Any

from fedtrail.chain import contracts
from fedtrail.chain.pointer import deployment_at
from fedtrail.chain.rpc import ChainRpc
from fedtrail.errors import InputError
from fedtrail.member.home import HomeClient
from fedtrail.member.status import LiveStatus
from fedtrail.protocol.cids import cid_text
from fedtrail.protocol.eip712 import address_text
from fedtrail.protocol.members import Member, Members
from fedtrail.protocol.recalls import Recalls
from fedtrail.protocol.releases import Release
from fedtrail.support.retry import retry_transient


@dataclass(frozen=True, kw_only=True)
class Published:
    """A release, as `fedtrail list` shows it."""

    ref: str  # NAME@VERSION
    signer: str  # The address to give `pull`.
    publisher: str
    cid: str
    sha256: str
    stored_bytes: int
    status: str  # `public`, `sealed`, or its recall and the reason.
    card: str

    @staticmethod
    def of(release: Release, recalls: Recalls) -> "Published":
        record, status = release.record, "public" if release.public else "sealed"
        if recall := recalls.of(record):
            through = "" if recall.model == record else f" with {recall.ref}"
            status = f"recalled{through}: {recall.notice.reason}"
        return Published(
            ref=release.ref,
            signer=recalls.ledger.signer(record),
            publisher=recalls.ledger.members.name(record.author),
            cid=cid_text(record.cid),
            sha256=record.digest.hex(),
            stored_bytes=record.size,
            status=status,
            card=release.label.card if release.label else "",
        )


class Queries(HomeClient):
    """What is on the record now."""

    def members(self) -> list[dict[str, Any]]:
        """Each member's `id`, `name`, `address`, `roles` and `status`."""
        members = self.home.ledger().members
        return [member_facts(members, member) for member in members.by_id.values()]

    def releases(self, ref: str | None = None) -> list[Published]:
        """Every release, oldest first, or only the one that `ref` names."""
        ledger = self.home.ledger()
        recalls = Recalls(ledger, self.home.member_id(ledger))
        found = [ledger.releases.find(ref)] if ref else ledger.releases.by_index.values()
        return [Published.of(release, recalls) for release in found]

    def status(self, number: int | None = None) -> list[dict[str, Any]]:
        """Where each task stands, or only this one, and whom it is waiting for."""
        with self.home.newest_chain() as chain:
            tasks = chain.ledger.tasks.values() if number is None else [chain.ledger.task(number)]
            return [LiveStatus(chain, task).read() for task in tasks]

    def abi(self, *, rpc: str | None = None, registry: str | None = None) -> dict[str, Any]:
        """Each contract's `address` and `abi`: of this home's deployment, or of the one named."""
        if bool(rpc) != bool(registry):
            raise InputError("Give --rpc and --registry together.")
        with closing(ChainRpc(rpc or self.home.deployment().rpc)) as node:
            registry = deployment_at(node, registry or self.home.deployment().registry).registry
            return {
                name: {"address": contracts.address_of(node, registry, name), "abi": built["abi"]}
                for name, built in contracts.compiled().items()
            }

    def watch(self, number: int) -> Iterator[dict[str, Any]]:
        """A task's `status`, whenever it may have changed, until it has ended."""
        with self.home.newest_chain() as chain:
            live = LiveStatus(chain, task := chain.ledger.task(number))
            while not task.ended:
                yield retry_transient(live.read)
                chain.wait()
                retry_transient(chain.refresh)
            yield live.read()


def member_facts(members: Members, member: Member) -> dict[str, Any]:
    return {
        "id": member.id,
        "name": member.name,
        "address": address_text(member.key.address),
        "roles": (["operator"] if member.id == members.operator else []) + member.roles.labels,
        "status": "active" if member.revoked_at is None else "revoked",
    }
