"""Histories of version 1, which fedtrail no longer writes: 0.2.0's contracts and a small signer."""

import json
import secrets
import struct
import tarfile
from contextlib import closing, contextmanager
from pathlib import Path

from fedtrail.chain import contracts
from fedtrail.chain.client import Chain
from fedtrail.chain.deployment import Deployment
from fedtrail.chain.rpc import ChainRpc
from fedtrail.chain.sender import Sender
from fedtrail.member.keystore import save_key
from fedtrail.protocol.cids import RAW, cid_of
from fedtrail.protocol.eip712 import word
from fedtrail.protocol.keys import Key
from fedtrail.protocol.kinds import Kind
from fedtrail.protocol.members import Role
from fedtrail.protocol.records import NOTHING, TIME_BYTES
from fedtrail.protocol.v1.wire import CODES, parse_record
from fedtrail.protocol.v2 import abi
from tests.harness.homes import homes_in

FIXTURES = Path(__file__).parents[1] / "fixtures" / "release-0.2.0"


@contextmanager
def released_homes(folder):
    """Yield `Homes` with the consortium that 0.2.0 made, and both members' services running."""
    with homes_in(folder) as homes:
        with tarfile.open(FIXTURES / "homes.tar.xz") as archive:
            archive.extractall(folder, filter="data")
        url = homes.run("operator", "up", "--json").json()["rpc"]
        homes.run("harbour", "up", "--rpc", url)
        yield homes


@contextmanager
def old_consortium(url):
    """Yield an `OldConsortium` on this chain. Its members are `operator` and `harbour`."""
    key, nonce = Key.generate(), secrets.token_bytes(32)
    code = bytes.fromhex((FIXTURES / "KeyRegistry.hex").read_text().strip()[2:])
    with closing(ChainRpc(url)) as rpc:
        (sender := Sender(rpc)).fund(key.public.address)
        receipt = sender.transact(key, None, code + nonce, 10_000_000)
        deployment = Deployment(
            format=1,
            rpc=url,
            chain_id=sender.transactions.chain_id,
            registry=receipt.created,
            nonce=nonce.hex(),
            block=receipt.block,
        )
    with closing(Chain(deployment)) as chain:
        old = OldConsortium(chain, key)
        old.admit("operator", key)
        old.admit("harbour")
        yield old


class OldConsortium:
    """Signs what a member of version 1 could. Each call returns the record."""

    def __init__(self, chain, founder):
        self.chain, self.keys, self._payer = chain, {"operator": founder}, founder
        self._releases = contracts.address_of(chain.rpc, chain.deployment.registry, "ModelReleases")

    def give_homes(self, homes, *names):
        for name in names:
            self.chain.deployment.save(homes[name].deployment_file)
            save_key(homes[name].folder / "keys/0001.key", self.keys[name], password="")

    def admit(self, name, key=None):
        key = self.keys[name] = self._funded(key or Key.generate())
        details = key.certified(self.chain.ledger.domain) + bytes([sum(Role)]) + name.encode()
        return self._send("operator", Kind.ADMIT, details)

    def revoke(self, name):
        return self._send("operator", Kind.REVOKE, self._id(name).to_bytes(4))

    def rotate(self, name):
        key = self._funded(Key.generate())
        record = self._send(name, Kind.ROTATE, key.certified(self.chain.ledger.domain))
        self.keys[name] = key
        return record

    def hand_over(self, name):
        epoch = word(self.chain.ledger.members.epoch)
        return self._send("operator", Kind.HANDOVER, self._id(name).to_bytes(4), epoch)

    def publish(self, author, name, version=b"1", parents=(), digest=NOTHING):
        """A public release whose content no node holds."""
        label = json.dumps({"parents": [parent.index for parent in parents]}).encode()
        details = struct.pack(">QIBB", 10, 0, len(name), len(version)) + name + version + label
        return self._send(author, Kind.PUBLISH, details, cid=cid_of(name, RAW), digest=digest)

    def recall(self, author, release, **notice):
        details = json.dumps({"reason": "Faulty", **notice}).encode()
        return self._send(author, Kind.RECALL, details, release.struct_hash)

    def _funded(self, key):
        self.chain.sender.fund(key.public.address)
        return key

    def _id(self, name):
        return list(self.keys).index(name) + 1

    def _send(self, author, kind, details, context=NOTHING, cid=b"", digest=NOTHING):
        domain, place = self.chain.ledger.domain, (CODES[kind], self._id(author), 0, 0, 0)
        body = struct.pack(">BIIIH32s32sB", *place, context, digest, len(cid)) + cid + details
        unsigned = parse_record(bytes(TIME_BYTES + 4 + 65) + body, 0, domain)
        signed = domain.id[:4] + domain.sign(unsigned.struct_hash, self.keys[author].signing) + body
        call = contracts.selector(f"{kind.name.lower()}(bytes)") + abi.encode(["bytes"], [signed])
        is_release = kind in (Kind.PUBLISH, Kind.RECALL)
        to = self._releases if is_release else self.chain.deployment.registry
        receipt = self.chain.sender.transact(self._payer, to, call, 900_000)
        ledger = self.chain.refresh(receipt.logs)
        return ledger.records[len(ledger.entries) - 1]
