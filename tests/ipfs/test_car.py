import os

import pytest
from hypothesis import given
from hypothesis import strategies as st

from fedtrail.errors import InputError, Unavailable
from fedtrail.ipfs import unixfs
from fedtrail.ipfs.car import CarReader, CarWriter, DamagedCar
from fedtrail.protocol.cids import DAG_CBOR, RAW, cid_of, read_varint, varint

MIB = 1 << 20


@given(st.integers(0, 2**63 - 1))
def test_varint_comes_back_and_has_one_spelling(number):
    spelled = varint(number)
    assert read_varint(spelled + b"\xff", 0) == (number, len(spelled))
    with pytest.raises(ValueError, match="padded"):
        read_varint(spelled[:-1] + bytes([spelled[-1] | 0x80, 0]), 0)


def test_file_that_fails_midway_leaves_no_block(tmp_path):
    def failing():
        yield bytes(2 * MIB)
        raise Unavailable("gone")

    with (tmp_path / "a.car").open("w+b") as file:
        writer = CarWriter(file)
        with pytest.raises(Unavailable):
            writer.add_file(failing())
        writer.finish(cid := writer.add_file([bytes(2 * MIB), b"end"]))
        file.flush()
        reader = CarReader(file, "a.car")
        assert b"".join(reader.stream(cid, 2 * MIB + 3)) == bytes(2 * MIB) + b"end"
        assert len(reader.places) == 3


@pytest.mark.parametrize(
    ("leaf", "depth"),
    [(b"", 4), (b"x", 4), (bytes(MIB), 4), (b"x", 50)],
    ids=["empty", "short", "full", "deep"],
)
def test_small_tree_that_stands_for_endless_bytes_is_refused(tmp_path, leaf, depth):
    with (tmp_path / "a.car").open("w+b") as file:
        writer, (block,) = CarWriter(file), unixfs.blocks_of([leaf])
        for _ in range(depth):
            writer.add_block(block.cid, block.data)
            block = unixfs._node([block] * (174 if depth == 4 else 1))
        writer.finish(writer.add_block(block.cid, block.data))
        file.flush()
        with pytest.raises((DamagedCar, Unavailable)):
            for _ in CarReader(file, "a.car").stream(block.cid, 3 * MIB):
                pass


def test_version_2_is_refused_by_name(tmp_path):
    (tmp_path / "a.car").write_bytes(bytes.fromhex("0aa16776657273696f6e02") + bytes(99))
    with (tmp_path / "a.car").open("rb") as file, pytest.raises(InputError, match="of version 2"):
        CarReader(file, "a.car")


def test_leaf_that_changes_after_the_file_was_checked_is_not_taken(tmp_path):
    with (tmp_path / "a.car").open("w+b") as file:
        writer = CarWriter(file)
        cid = writer.add_file([bytes(MIB), b"end"])
        writer.finish(cid_of(b"", DAG_CBOR))
        file.flush()
        (reader := CarReader(file, "a.car")).tree(cid, set())
        os.pwrite(file.fileno(), b"x", reader.places[cid_of(b"end", RAW)][0])
        with pytest.raises(Unavailable, match="do not match"):
            list(reader.stream(cid, MIB + 3))
