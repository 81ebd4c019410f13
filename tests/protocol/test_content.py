"""Models stored by tensor: what is stored, what is read, and what a dishonest writer can try."""

from contextlib import suppress
from dataclasses import dataclass

import numpy as np
import pytest
from cryptography.hazmat.primitives.asymmetric.x25519 import X25519PrivateKey
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays

from fedtrail.audit import audit
from fedtrail.errors import InputError
from fedtrail.protocol import tensors
from fedtrail.protocol.envelopes import SealError
from fedtrail.protocol.kinds import Kind
from fedtrail.protocol.reader import Reader
from fedtrail.protocol.v2 import content
from fedtrail.protocol.v2.content import Envelope, Model, hashed, seal
from fedtrail.protocol.verdicts import Reason
from fedtrail.roles import actor as actors
from fedtrail.simulation.in_process import run_in_this_process
from fedtrail.simulation.plan import start_simulation
from fedtrail.support.executors import local_executor
from fedtrail.support.streams import rechunk
from tests.audit.tampering import History, blamed
from tests.toy import Seeker, audited, toy_plan

KEY = X25519PrivateKey.from_private_bytes(bytes(range(32)))
FROZEN = np.arange(600_000, dtype=np.float32)  # Three segments.

models = st.dictionaries(
    st.text(max_size=4),
    arrays.arrays(
        st.sampled_from([tensors.dtype_of(name) for name in tensors.DTYPES if name != "BF16"]),
        arrays.array_shapes(min_dims=0, min_side=0, max_side=6),
    ),
    max_size=4,
)


def sealed(given, base=None, round_number=None):
    model = hashed(given, base)
    envelope, model.places = seal(
        model, KEY.public_key().public_bytes_raw(), b"", base, round_number=round_number
    )
    return b"".join(envelope()), model


def opened(stored, known=None, round_number=0, earlier=()):
    envelope = Envelope(rechunk([stored], 1000), len(stored), KEY, b"", round_number)
    return envelope.read(known or Model(), lambda number: [earlier[number]])


@given(models, models)
def test_update_and_global_model_read_back_with_the_whole_models_digest(first, changes):
    stored, base = sealed(first, round_number=0)
    whole = first | changes
    update, result = sealed(whole, base)[0], sealed(whole, base, 1)[0]
    for model in opened(update, base), opened(result, None, 1, [stored]), opened(result, base, 1):
        assert model.digest == tensors.digest(model) == tensors.digest(whole)


@given(st.data())
def test_no_byte_can_be_changed_added_or_dropped(data):
    stored, _ = sealed({"a": np.ones(3, np.float32), "b": np.arange(2)})
    at, new = data.draw(st.integers(0, len(stored))), data.draw(st.binary(max_size=2))
    if (altered := stored[:at] + new + stored[at + 1 :]) != stored:
        with pytest.raises(SealError):
            opened(altered)


@given(st.binary(max_size=80))
def test_any_index_is_read_or_refused(index):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(content, "_packed", lambda entry: index)
        stored, _ = sealed({"a": np.ones(1)})
    with suppress(SealError):
        assert sum(tensor.nbytes for tensor in opened(stored).values()) <= 8


def test_pointer_opens_its_own_tensor_and_no_other():
    stored, base = sealed({"frozen": FROZEN, "head": FROZEN + 1}, round_number=0)
    result, model = sealed({"frozen": FROZEN, "head": FROZEN + 2}, base, 1)
    assert base.places["head"].key not in {place.key for place in model.places.values()}
    model.places["frozen"] = base.places["head"]._replace(key=base.places["frozen"].key)
    with pytest.raises(SealError):
        opened(sealed(dict(model), model, 2)[0], None, 2, [stored, result])


def test_boolean_that_is_neither_true_nor_false_is_refused():
    with pytest.raises(SealError, match="neither 0 nor 1"):
        opened(sealed({"flags": np.array([2], np.uint8).view(bool)})[0])


def test_flood_of_empty_tensors_is_refused(monkeypatch):
    monkeypatch.setattr(content, "_MAX_TENSORS", 10)
    flood = {str(number): np.ones(0) for number in range(11)}
    with pytest.raises(SealError, match="too many"):
        opened(sealed(flood)[0])
    for model in flood, {"__metadata__": np.ones(1)}:
        with pytest.raises(InputError):
            content.require_storable(model)


@dataclass(frozen=True)
class Adapter(Seeker):
    """Trains `w` in place, and returns a copy of the frozen tensor, as PyTorch does."""

    def train(self, base, seed):
        base["w"] += super().train(base, seed)[0]["w"]
        return base | {"frozen": base["frozen"].copy()}, None


@pytest.fixture
def simulation(consortium):
    first = {"w": np.zeros(100, np.float32), "steps": np.array(0), "frozen": FROZEN}
    areas = {"north": [Adapter(1), Adapter(2)], "south": [Adapter(1.5)]}
    return start_simulation(consortium, toy_plan(first_model=first, areas=areas, rounds=3))


def test_frozen_base_is_stored_once_and_hashed_once_by_each_member(simulation, monkeypatch):
    hashes, hasher_for = [], tensors.hasher_for
    monkeypatch.setattr(tensors, "hasher_for", lambda t: hashes.append(t.size) or hasher_for(t))
    run_in_this_process(simulation)
    assert hashes.count(FROZEN.size) == len(simulation.participants) + len(simulation.others)
    ledger = simulation.auditor.ledger
    assert [r.kind for r in ledger.records.values() if r.size > 1000] == [Kind.FIRST_MODEL]
    fresh = Reader(ledger, simulation.auditor.keys, simulation.auditor.reader.fetch)
    assert np.array_equal(fresh.tensors(simulation.task.model)["frozen"], FROZEN)
    assert audited(simulation).verdict == "pass"


def test_rounds_that_point_to_the_first_model_audit_on_an_executor(simulation, tmp_path):
    run_in_this_process(simulation)
    trust, keys = History.of(simulation).write(tmp_path / "run.car"), simulation.auditor.keys
    with local_executor(2) as executor:
        outcome = audit(tmp_path / "run.car", trust=trust, keys=keys, executor=executor)
    assert (outcome.verdict, outcome.fusions_recomputed) == ("pass", 9)


def seal_as(monkeypatch, when, **changes):
    """Have a member seal with other arguments, wherever `when` holds for its round's number."""

    def lying(model, key, bound_to, base, round_number):
        given = {"base": base, "round_number": round_number}
        return seal(model, key, bound_to, **given | changes if when(round_number) else given)

    monkeypatch.setattr(actors, "seal", lying)


def test_update_cannot_point_even_to_its_base(simulation, monkeypatch):
    seal_as(monkeypatch, lambda number: number is None, round_number=1)
    run_in_this_process(simulation)
    verdicts = simulation.task.rounds[0].area_models[0].verdicts
    assert {verdict.reason for verdict in verdicts} == {Reason.UNREADABLE}
    assert audited(simulation).verdict == "pass"


def test_global_model_that_only_its_bases_readers_could_open_is_disputed(simulation, monkeypatch):
    seal_as(monkeypatch, lambda number: number == 2, round_number=None)
    run_in_this_process(simulation)
    assert [r.outcome for r in simulation.task.rounds] == ["signed_off", "disputed", "signed_off"]
    assert blamed(audited(simulation)) == [("bad_content", "global-server", 2)]


def test_base_that_a_node_serves_wrongly_is_not_used(simulation, monkeypatch):
    actor, first = simulation.participants[0].actor, simulation.task.first_model
    stored = bytearray(b"".join(actor.reader.fetch(first)))
    stored[-100] ^= 1
    monkeypatch.setattr(actor.kubo, "skim", lambda *_: [bytes(stored)])
    assert tensors.digest(actor.base(simulation.task)) == first.digest
    assert b"".join(type(actor.kubo).skim(actor.kubo, first.cid, first.size)) != stored
