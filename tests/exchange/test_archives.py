import os
import tempfile
from pathlib import Path

import msgspec
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fedtrail.errors import FedtrailError, InputError
from fedtrail.exchange import archives
from fedtrail.exchange.archives import BadArchive, pack, unpack
from fedtrail.support.streams import rechunk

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


def test_checkpoint_that_is_replaced_midway_is_not_mixed_with_the_old_one(tmp_path):
    write(folder := tmp_path / "model", {"shard-1": b"old", "shard-2": b"old"})
    os.utime(folder / "shard-1", (0, 0))
    stream = pack(folder)
    assert [next(stream), next(stream)][1] == b"old"
    for shard in folder.iterdir():
        shard.write_bytes(b"new")
    with pytest.raises(FedtrailError, match="shard-1 changed while"):
        list(stream)


def test_hugging_face_snapshot_follows_links_to_its_own_and_to_shared_blobs(tmp_path):
    model = {"blobs": {"c": b"config"}, "snapshots": {"rev": {"unet": {}}}}
    write(tmp_path / "hub", {"blobs": {"ab": {"abc": b"weights"}}, "models--a--b": model})
    (tmp_path / "hub/models--a--b/blobs/w").symlink_to("../../blobs/ab/abc")
    inner = tmp_path / "hub/models--a--b/snapshots/rev/unet"
    (inner / "config.json").symlink_to("../../../blobs/c")
    (inner / "model.bin").symlink_to("../../../blobs/w")
    files = {"config.json": b"config", "model.bin": b"weights"}
    for source, tree in ((inner, files), (inner.parent, {"unet": files})):
        write(copy := tmp_path / source.name, {})
        unpack(pack(source), copy)
        assert read(copy) == tree
    (inner / "pruned").symlink_to("../../../blobs/gone")
    with pytest.raises(InputError, match="pruned links to nothing"):
        list(pack(inner))


def test_git_is_left_out_as_a_folder_and_as_a_submodules_file(tmp_path):
    write(tmp_path / "in", {".git": {"config": b"x"}, "sub": {".git": b"gitdir: ..", "w": b"w"}})
    write(tmp_path / "out", {})
    unpack(pack(tmp_path / "in"), tmp_path / "out")
    assert read(tmp_path / "out") == {"sub": {"w": b"w"}}


def test_folder_is_as_deep_and_as_full_as_its_limits_allow(tmp_path, monkeypatch):
    (deepest := tmp_path.joinpath("in", *"d" * 64)).mkdir(parents=True)
    write(tmp_path / "out", {})
    monkeypatch.setattr(archives, "MAX_ENTRIES", 64)
    unpack(pack(tmp_path / "in"), tmp_path / "out")
    assert read(tmp_path / "out") == read(tmp_path / "in")
    (tmp_path / "in" / "more").touch()
    with pytest.raises(InputError, match="over 64 files"):
        list(pack(tmp_path / "in"))
    (tmp_path / "in" / "more").rename(deepest / "more")
    with pytest.raises(InputError, match="depth"):
        list(pack(tmp_path / "in"))
