"""How each version of the protocol opens a stored model, and what it gives as its digest."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass

from cryptography.hazmat.primitives.asymmetric.x25519 import X25519PrivateKey

from fedtrail.protocol import tensors
from fedtrail.protocol.eip712 import Domain
from fedtrail.protocol.envelopes import SealError
from fedtrail.protocol.kinds import Kind
from fedtrail.protocol.ledger import Ledger
from fedtrail.protocol.records import Record
from fedtrail.protocol.tasks import Task
from fedtrail.protocol.tensors import Tensors
from fedtrail.protocol.v1 import content as whole
from fedtrail.protocol.v2.content import Envelope, Model, hashed
from fedtrail.protocol.versions import binding
from fedtrail.support.streams import Chunk

MAX_MODEL_BYTES = 16 << 30


@dataclass(frozen=True, kw_only=True)
class Sealed:
    """A task record's content, with all that opening it can take.

    Attributes:
        fetch: Gives the stored bytes of this record, or of an earlier model of its task.
        read_base: Gives the model that its round started from.
        held: A model of its task that is in memory, and may spare fetching a tensor again.
        judged_against: For whoever judges a global model: its base, all that it may point to.
    """

    record: Record
    task: Task
    key: X25519PrivateKey
    fetch: Callable[[Record], Iterable[Chunk]]
    read_base: Callable[[], Tensors]
    held: Tensors | None
    judged_against: Tensors | None


def open_model(sealed: Sealed) -> tuple[Tensors, bytes]:
    """The tensors and their digest. A fault of their author's is a SealError or an InputError."""
    record = sealed.record
    return _OPEN[record.domain.version](sealed, binding(record.domain, record))


def digest_in(domain: Domain, model: Tensors, base: Tensors | None = None) -> bytes:
    """The digest that a deployment's records give these tensors.

    With the `base` that a `Reader` opened, tensors that equal its own are not hashed again.
    """
    return hashed(model, base).digest if isinstance(base, Model) else _DIGEST[domain.version](model)


def digests_in(ledger: Ledger, model: Tensors) -> set[bytes]:
    """`digest_in`, for each deployment of a history."""
    return {digest_in(domain, model) for domain in ledger.domains}


def source_rounds(model: Tensors) -> set[int]:
    """The rounds whose envelopes hold the tensors of an opened model, if it is stored by tensor."""
    return {place.round for place in model.places.values()} if isinstance(model, Model) else set()


def first_size(task: Task) -> int:
    """The stored size of a task's first model, which bounds that of its others."""
    return min(task.first_model.size, MAX_MODEL_BYTES) if task.first_model else MAX_MODEL_BYTES


def _open_whole(sealed: Sealed, bound_to: bytes) -> tuple[Tensors, bytes]:
    opened = whole.unseal(sealed.fetch(sealed.record), sealed.record.size, sealed.key, bound_to)
    return opened, whole.digest(opened)


def _open_by_tensor(sealed: Sealed, bound_to: bytes) -> tuple[Tensors, bytes]:
    record, task = sealed.record, sealed.task
    envelope = Envelope(sealed.fetch(record), record.size, sealed.key, bound_to, record.round)
    is_step = record.kind in (Kind.UPDATE, Kind.AREA_MODEL)
    may_point = record.kind is Kind.GLOBAL_MODEL and envelope.size <= first_size(task)
    if isinstance(sealed.judged_against, Model):
        may_point = may_point and envelope.points_only_to(sealed.judged_against)
    if (envelope.on_base and not is_step) or (envelope.sources and not may_point):
        raise SealError("it refers to more than its base")
    earlier = {n: m for n in envelope.sources if n < record.round and (m := task.model_of(n))}
    if earlier.keys() != envelope.sources:
        raise SealError("it points to a round that has no model")
    known = sealed.read_base() if envelope.on_base else sealed.held
    known = known if isinstance(known, Model) else Model()
    model = envelope.read(known, lambda number: sealed.fetch(earlier[number]))
    return model, model.digest


_OPEN = {1: _open_whole, 2: _open_by_tensor}
_DIGEST = {1: whole.digest, 2: tensors.digest}
