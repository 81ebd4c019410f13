import os
import tempfile
from pathlib import Path

import msgspec
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fedtrail.errors import FedtrailError, InputError
from fedtrail.exchange.archives import BadArchive, pack, unpack
from fedtrail.streams import rechunk

names = st.text("abé模 -", min_size=1, max_size=4)
trees = st.recursive(
    st.binary(max_size=30), lambda inner: st.dictionaries(names, inner, max_size=3), max_leaves=8
)


def write(path, tree):
    if isinstance(tree, bytes):
        path.write_bytes(tree)
    else:
        path.mkdir()
        for name, inner in tree.items():
            write(path / name, inner)


def read(path):
    return {p.name: read(p) for p in path.iterdir()} if path.is_dir() else path.read_bytes()


@given(st.dictionaries(names, trees, max_size=4), st.integers(1, 40))
def test_folder_comes_back_as_it_was(tree, piece):
    with tempfile.TemporaryDirectory() as scratch:
        write(source := Path(scratch, "in"), tree)
        write(target := Path(scratch, "out"), {})
        unpack(rechunk(pack(source), piece), target)
        assert read(target) == tree
        assert b"".join(pack(target)) == b"".join(pack(source))


def archive(index, body=b"x"):
    encoded = msgspec.json.encode(index)
    return [b"FTF\x01" + len(encoded).to_bytes(4) + encoded + body]


@pytest.mark.parametrize(
    "content",
    [
        *(
            archive([[name, 1]])
            for name in (
                "../x",
                "/x",
                "a/../../x",
                "",
                ".",
                "a\\..\\x",
                "x\0",
                ".git",
                "a/b",
                "n" * 300,
            )
        ),
        archive([["x", 1], ["x", 0]]),
        archive([["x", 1], ["x/y", 0]]),
        archive([["x", 2]]),
        archive([["x", 0]]),
        archive([["x", -1]]),
        [b"FTF\x01\xff\xff\xff\xff"],
        [b"PK\x03\x04 not ours"],
    ],
)
def test_hostile_folder_is_refused_and_writes_nothing_outside(tmp_path, content):
    (target := tmp_path / "deep" / "out").mkdir(parents=True)
    with pytest.raises(BadArchive):
        unpack(content, target)
    assert [p for p in tmp_path.rglob("*") if target not in p.parents] == [target.parent, target]


def test_link_out_of_the_folder_is_not_published(tmp_path):
    write(tmp_path / "model", {"weights": b"w"})
    (tmp_path / "secret").write_text("private")
    (tmp_path / "model" / "alias").symlink_to("weights")
    assert b"".join(pack(tmp_path / "model")).endswith(b"ww")
    (tmp_path / "model" / "leak").symlink_to(tmp_path / "secret")
    with pytest.raises(InputError, match="leak links"):
        list(pack(tmp_path / "model"))


def test_pipe_and_growing_file_are_refused(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    with pytest.raises(InputError, match="not a plain file"):
        list(pack(tmp_path))
    (tmp_path / "file").write_bytes(b"begun")
    stream = pack(tmp_path / "file")
    next(stream)
    (tmp_path / "file").write_bytes(b"begun and finished")
    with pytest.raises(FedtrailError, match="changed while"):
        list(stream)
