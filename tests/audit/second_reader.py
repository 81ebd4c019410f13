"""A second verifier of version 2, written from docs/formats*.md. It imports nothing of fedtrail's.

It takes the kinds and the structs from the page's own tables. It checks signatures, the running
hash, content and fusions, in a history of valid records and files of one block.
"""

import base64
import hashlib
import io
import json
import math
import re
import struct
from pathlib import Path
from types import SimpleNamespace

import eth_abi
import libipld
import numpy as np
from blake3 import blake3
from cryptography.hazmat.primitives import hpke
from cryptography.hazmat.primitives.asymmetric.x25519 import X25519PrivateKey
from cryptography.hazmat.primitives.ciphers.aead import AESGCM
from cryptography.hazmat.primitives.hashes import SHA256
from cryptography.hazmat.primitives.kdf.hkdf import HKDF
from eth_hash.auto import keccak
from eth_keys import KeyAPI

PAGE = (Path(__file__).parents[2] / "docs" / "formats.md").read_text()
KINDS = {  # By code: the kind, its body and its call.
    int(code): rest
    for code, *rest in re.findall(r"(?m)^\| (\d+) \| (.+) \| `(.+)` \| `(.+)` \|$", PAGE)
}
STRUCTS = dict(re.findall(r"(?m)^\| `([A-Z]\w+)` \| `(.+)` \|$", PAGE))
DTYPES = ["F64", "F32", "F16", "BF16", "I64", "I32", "I16", "I8", "U8", "BOOL"]  # By code.
NUMPY = {"F64": "<f8", "F32": "<f4", "F16": "<f2", "I64": "<i8", "I32": "<i4", "BOOL": "?"}
HPKE = hpke.Suite(hpke.KEM.X25519, hpke.KDF.HKDF_SHA256, hpke.AEAD.AES_256_GCM)
MIB = 1 << 20
ACCEPTED, BOUNDED, WRONG_LAYOUT, NON_FINITE, UNCHANGED, NEGATIVE = 0, 1, 8, 9, 10, 12


# Signatures and records


def struct_hash(signature, *values):
    fields = fields_of(signature[signature.index("(") + 1 : -1])
    words = [
        keccak(value) if type_ in ("string", "bytes") else eth_abi.encode([type_], [value])
        for (type_, _), value in zip(fields, values, strict=True)
    ]
    return keccak(keccak(signature.encode()) + b"".join(words))


def deployment_id(chain_id, registry, nonce):
    fields = "string name,string version,uint256 chainId,address verifyingContract,bytes32 salt"
    values = b"fedtrail", b"2", chain_id, bytes.fromhex(registry), bytes.fromhex(nonce)
    return struct_hash(f"EIP712Domain({fields})", *values)


def signer_of(deployment, hashed, signature):
    recoverable = KeyAPI.Signature(signature[:64] + bytes([signature[64] - 27]))
    key = recoverable.recover_public_key_from_msg_hash(keccak(b"\x19\x01" + deployment + hashed))
    return key.to_address()


def encryption_key(secret):
    derived = HKDF(SHA256(), 32, None, b"fedtrail encryption key 1").derive(secret)
    return X25519PrivateKey.from_private_bytes(derived)


def fields_of(body):
    """The type and name of each field of a struct, or of a list of values."""
    return [field.split() for field in STRUCTS.get(body, body).split(",")]


def abi_type(type_):
    if type_.endswith("[]"):
        return abi_type(type_[:-2]) + "[]"
    if type_ in STRUCTS or " " in type_:
        return "(" + ",".join(abi_type(inner) for inner, _ in fields_of(type_)) + ")"
    return "bytes" if type_ == "string" else type_


def named(type_, value):
    if type_.endswith("[]"):
        return [named(type_[:-2], item) for item in value]
    if type_ in STRUCTS or " " in type_:
        pairs = zip(fields_of(type_), value, strict=True)
        return SimpleNamespace(**{name: named(inner, item) for (inner, name), item in pairs})
    return value


def parse_record(raw):
    """A record's own fields, beside those of its body."""
    time, code, author, signature = struct.unpack_from(">QBI65s", raw)
    (kind, type_, _), body = KINDS[code], raw[78:]
    if type_ == "Input":
        packed = struct.Struct(">IIH32s59s32sQII")
        values = *packed.unpack_from(body), body[packed.size :]
    else:
        (values,) = eth_abi.decode([abi_type(type_)], body)
        assert eth_abi.encode([abi_type(type_)], [values]) == body
    id_ = struct_hash("Statement(uint8 kind,uint32 author,bytes body)", code, author, body)
    own = {"time": time, "code": code, "kind": kind, "author": author, "signature": signature}
    fields = {"task": 0, "round": 0, "area": 0} | vars(named(type_, values))
    return SimpleNamespace(**own, **fields, id=id_)


def fold(head, raw):
    return keccak(head + keccak(raw))


# Content


def tensor_digest(tensor):
    dtype = next(name for name, own in NUMPY.items() if tensor.dtype == own)
    shape = bytes([tensor.ndim]) + b"".join(n.to_bytes(8) for n in tensor.shape)
    header = b"fedtrail tensor 2" + dtype.ljust(4).encode() + shape
    return blake3(header.ljust(1024, b"\0") + tensor.tobytes()).digest()


def model_digest(model):
    rows = (
        len(n.encode()).to_bytes(4) + n.encode() + tensor_digest(model[n]) for n in sorted(model)
    )
    return blake3(b"fedtrail model 2" + b"".join(rows)).digest()


def binding(deployment, record):
    place = record.code, record.author, record.task, record.round, record.area
    return b"fedtrail seal 2" + deployment + struct.pack(">BIIIH", *place)


def read_index(envelope, key, bound_to, round_):
    """`on_base`, and each entry with the round, offset and key at which its tensor is."""
    magic, wrap, length = struct.unpack_from(">4s80sI", envelope)
    assert magic == b"FTM\x02"
    secret, end = HPKE.decrypt(wrap, key, info=bound_to), 88 + length + 16

    def key_at(offset):
        return blake3(offset.to_bytes(8), key=secret).digest()

    index = io.BytesIO(AESGCM(key_at(0)).decrypt(bytes(12), envelope[88:end], None))
    on_base, entries = bool(index.read(1)[0]), {}
    while fixed := index.read(5):
        points, code, rank, name_length = struct.unpack(">BBBH", fixed)
        entry = entries[index.read(name_length).decode()] = SimpleNamespace(digest=None)
        entry.dtype = np.dtype(NUMPY[DTYPES[code]])
        entry.shape = struct.unpack(f">{rank}Q", index.read(8 * rank))
        entry.size = math.prod(entry.shape) * entry.dtype.itemsize
        if points:
            *entry.place, entry.digest = struct.unpack(">IQ32s32s", index.read(76))
        else:
            entry.place = [round_, end, key_at(end)]
            end += entry.size + 16 * math.ceil(entry.size / MIB)
    assert (end, list(entries)) == (len(envelope), sorted(entries))
    return on_base, entries


def read_tensor(envelope, entry):
    (_, offset, key), values = entry.place, b""
    while len(values) < entry.size:
        end = offset + min(MIB, entry.size - len(values)) + 16
        values += AESGCM(key).decrypt((len(values) // MIB).to_bytes(12), envelope[offset:end], None)
        offset = end
    tensor = np.frombuffer(values, entry.dtype).reshape(entry.shape)
    assert entry.digest in (None, tensor_digest(tensor))
    return tensor


# Verdicts and fusion


def lower_median(values):
    return sorted(values)[(len(values) - 1) // 2]


def length_of(steps):
    lanes = np.zeros(32768)
    for step in steps:
        np.add.at(lanes, np.arange(step.size) % 32768, step * step)
    while lanes.size > 1:
        lanes = lanes[: lanes.size // 2] + lanes[lanes.size // 2 :]
    return math.sqrt(lanes[0])


def changed(base, models):
    floats = (name for name in sorted(base) if base[name].dtype.kind == "f")
    return [n for n in floats if any(m[n].tobytes() != base[n].tobytes() for m in models)]


def step_of(base, model, name):
    return model[name].astype(np.float64).ravel() - base[name].astype(np.float64).ravel()


def step_length(base, model):
    return length_of(step_of(base, model, name) for name in changed(base, [model]))


def rejection(base, model, policy):
    """The reason and the tensor at fault, for an input that has the signed digest."""
    numbers = {name: number for number, name in enumerate(sorted(base), 1)}
    for name in sorted(base.keys() | model.keys()):
        one, other = (name in m and (m[name].dtype, m[name].shape) for m in (base, model))
        if one != other:
            return WRONG_LAYOUT, numbers.get(name, 0)
    if not (length := step_length(base, model)) < 2.0**500:
        own = {name: length_of([step_of(base, model, name)]) for name in changed(base, [model])}
        return NON_FINITE, numbers[
            max(own, key=lambda n: math.inf if math.isnan(own[n]) else own[n])
        ]
    if length == 0:
        return UNCHANGED, 0
    negative = (n for n in sorted(base) if n in policy["non_negative"] and (model[n] < 0).any())
    return next(((NEGATIVE, numbers[name]) for name in negative), None)


def scales_of(base, inputs, bound):
    if bound is None:
        return [1.0] * len(inputs)
    lengths, listed = [step_length(base, each.model) for each in inputs], []
    for each, length in zip(inputs, lengths, strict=True):
        listed += [length] * (each.participants - each.cut) + [math.inf] * each.cut
    longest = bound * min(lower_median(listed), max(lengths))
    return [longest / length if length > longest else 1.0 for length in lengths]


def shares_of(base, inputs, scales, policy, across):
    way = policy["across_areas"] if across else None
    if way != "distance":
        by_samples = policy["within_areas"] == "samples"
        counts = [
            1 if way == "mean" else i.samples if by_samples else i.participants for i in inputs
        ]
        return [count / sum(counts) for count in counts]
    names = changed(base, [each.model for each in inputs])
    target, *others = (
        [step_of(base, each.model, name) * scale for name in names]
        for each, scale in zip(inputs, scales, strict=True)
    )
    if not others:
        return [1.0]
    distances = [length_of(map(np.subtract, steps, target)) for steps in others]
    least = 0.25 * sorted(distances)[len(distances) // 2]
    pulls = [1 / max(distance, least) if least else 1.0 for distance in distances]
    return [1 - policy["delta"], *(policy["delta"] * (q / math.fsum(pulls)) for q in pulls)]


def result_of(base, inputs, weights, policy):
    if weights == [1.0]:
        return inputs[0].model
    result = dict(base)
    for name in changed(base, [each.model for each in inputs]):
        total = np.zeros(base[name].size)
        for each, weight in zip(inputs, weights, strict=True):
            total += step_of(base, each.model, name) * weight
        total += base[name].ravel()
        rounded = total if base[name].dtype == np.float64 else total.astype(np.float32)
        result[name] = rounded.astype(base[name].dtype).reshape(base[name].shape)
    for name in (name for name in base if base[name].dtype.kind != "f"):
        medians = []
        for at, origin in enumerate(base[name].ravel().tolist()):
            votes = sorted(
                int(i.model[name].flat[at]) for i in inputs for _ in range(i.participants)
            )
            middle = lower_median(votes), votes[len(votes) // 2]
            medians.append(min((abs(value - origin), value) for value in middle)[1])
        result[name] = np.array(medians, base[name].dtype).reshape(base[name].shape)
    for name in base.keys() & policy["non_negative"]:
        result[name] = np.where(result[name] < 0, 0, result[name])
    return result


def verdicts_in(fusion):
    """Each input's record index, reason, capped, tensor and weight."""
    return list(struct.iter_unpack(">IBBId", fusion.verdicts))


# Bundles


def read_varint(file):
    number = shift = 0
    while (byte := file.read(1)[0]) & 0x80:
        number, shift = number | (byte & 0x7F) << shift, shift + 7
    return number | byte << shift


class Bundle:
    """A bundle whose blocks and signatures are checked, read with one member's secret."""

    def __init__(self, data, secret):
        file, self.blocks = io.BytesIO(data), {}
        (root,) = libipld.decode_dag_cbor(file.read(read_varint(file)))["roots"]
        while file.tell() < len(data):
            block = file.read(read_varint(file))
            assert hashlib.sha256(block[36:]).digest() == block[4:36]
            self.blocks[block[:36]] = block[36:]
        root = libipld.decode_dag_cbor(self.blocks[root])
        self.deployment = self.head = deployment_id(
            root["chain_id"], root["registry"], root["nonce"]
        )
        self.records, self.signers, file = [], {}, io.BytesIO(self.blocks[root["records"]])
        while front := file.read(36):
            self._append(file.read(int.from_bytes(front[:4])))
        self._key, address = (
            encryption_key(secret),
            KeyAPI.PrivateKey(secret).public_key.to_address(),
        )
        (self._member,) = (member for member, signer in self.signers.items() if signer == address)

    @property
    def checkpoint(self):
        return f"fedtrail2:{self.deployment.hex()}:{len(self.records)}:{self.head.hex()}"

    def find(self, kind, **fields):
        return [r for r in self.records if r.kind == kind and fields.items() <= vars(r).items()]

    def stored(self, record):
        data = self.blocks[base64.b32decode(record.cid[1:].upper() + b"======")]
        assert len(data) == record.size
        return data

    def channel_key(self, record):
        channel = self.records[record.channel]
        keyring = self.stored(channel)
        assert keyring[:4] == b"FTK\x01"
        wrap = dict(struct.iter_unpack(">I80s", keyring[4:]))[self._member]
        secret = HPKE.decrypt(wrap, self._key, info=binding(self.deployment, channel))
        key = X25519PrivateKey.from_private_bytes(secret)
        assert key.public_key().public_bytes_raw() == channel.publicKey
        return key

    def index(self, record):
        bound_to = binding(self.deployment, record)
        return read_index(self.stored(record), self.channel_key(record), bound_to, record.round)

    def model(self, record):
        on_base, entries = self.index(record)
        model = self.model(self.base_of(record)) if on_base else {}
        for name, entry in entries.items():
            holder = record
            if entry.digest:
                assert entry.place == self.index(self.base_of(record))[1][name].place
                holder = self._models(record.task)[entry.place[0]]
            model[name] = read_tensor(self.stored(holder), entry)
        assert model_digest(model) == record.digest
        return model

    def base_of(self, record):
        models = self._models(record.task)
        return models[max(number for number in models if number < record.round)]

    def release(self, record):
        """The plain bytes of a sealed release of one segment."""
        data, bound_to = self.stored(record), binding(self.deployment, record)
        assert data[:4] == b"FTE\x01"
        key = HPKE.decrypt(data[4:84], self.channel_key(record), info=bound_to)
        return AESGCM(key).decrypt(bytes(11) + b"\1", data[84:], None)

    def decide(self, fusion):
        """The verdicts and the result that the server of an area model or global model owed."""
        (terms,) = self.find("open", task=fusion.task)
        policy, base = json.loads(terms.policy), self.model(self.base_of(fusion))
        place, across = {"task": fusion.task, "round": fusion.round}, fusion.kind == "global model"
        claims = [max(1, update.samples) for update in self.find("update", **place)]
        has_cap = policy["within_areas"] == "samples" and policy["bound"] is not None
        cap = 4 * lower_median(claims) if has_cap else math.inf
        if across:
            records = sorted(self.find("area model", **place), key=lambda record: record.area)
            fraction, size = policy["global_quorum"], len(terms.areas)
        else:
            listed = terms.areas[fusion.area].participants
            records = [r for member in listed for r in self.find("update", **place, author=member)]
            fraction, size = policy["area_quorum"], len(listed)
        verdicts, inputs = {}, []
        for record in records:
            reason, tensor = rejection(base, model := self.model(record), policy) or (ACCEPTED, 0)
            verdicts[record.index] = record.index, reason, 0, tensor, 0.0
            if reason == ACCEPTED:
                inputs.append(
                    SimpleNamespace(record=record, model=model, **self._behind(record, cap))
                )
        needed = max(1, math.ceil(math.floor(fraction * 1e6) * size / 10**6))
        lacks_target = across and policy["has_target"] and all(i.record.area for i in inputs)
        if len(inputs) < needed or lacks_target:
            return list(verdicts.values()), None
        scales, weights = scales_of(base, inputs, policy["bound"]), []
        shares = shares_of(base, inputs, scales, policy, across)
        for each, share, scale in zip(inputs, shares, scales, strict=True):
            index, capped = each.record.index, not across and each.record.samples > cap
            weights.append(share * scale)
            verdicts[index] = index, BOUNDED if scale < 1 else ACCEPTED, capped, 0, weights[-1]
        return list(verdicts.values()), result_of(base, inputs, weights, policy)

    def _behind(self, record, cap):
        if record.kind == "update":
            return {"participants": 1, "cut": 0, "samples": min(max(1, record.samples), cap)}
        used = {index: reason for index, reason, *_ in verdicts_in(record) if reason <= BOUNDED}
        samples = sum(self._behind(self.records[index], cap)["samples"] for index in used)
        cut = list(used.values()).count(BOUNDED)
        return {"participants": max(1, len(used)), "cut": cut, "samples": max(1, samples)}

    def _models(self, task):
        """By round: the first model, and the global models that were signed off."""
        signed = {review.round for review in self.find("sign off", task=task)}
        results = (r for r in self.find("global model", task=task) if r.round in signed)
        return {r.round: r for r in (*self.find("first model", task=task), *results)}

    def _append(self, raw):
        record = parse_record(raw)
        record.index = len(self.records)
        if record.kind == "admit":
            key = record.key
            type_ = "Key(address signer,bytes32 encryptionKey)"
            hashed, proof = struct_hash(type_, key.signer, key.encryptionKey), key.r + key.s
            assert signer_of(self.deployment, hashed, proof + bytes([key.v])) == key.signer.lower()
            self.signers[len(self.signers) + 1] = key.signer.lower()
        signer = signer_of(self.deployment, record.id, record.signature)
        assert signer == self.signers[record.author]
        self.records.append(record)
        self.head = fold(self.head, raw)
