import errno
import os

import pytest

from fedtrail.errors import InputError
from fedtrail.support.files import atomic_file, atomic_folder, write_file


def test_full_disk_names_the_file_and_leaves_the_old_one(tmp_path):
    (path := tmp_path / "model").write_bytes(b"old")
    with pytest.raises(OSError) as caught, atomic_file(path) as file:
        file.write(b"half")
        raise OSError(errno.ENOSPC, "No space left on device")
    assert caught.value.filename == str(path)
    assert [(p, p.read_bytes()) for p in tmp_path.iterdir()] == [(path, b"old")]


@pytest.mark.parametrize("links", [True, False])
def test_first_of_two_writers_keeps_its_file_even_on_a_disk_without_links(
    tmp_path, monkeypatch, links
):
    def refuse(*_):
        raise PermissionError(errno.EPERM, "Operation not permitted")

    if not links:
        monkeypatch.setattr(os, "link", refuse)
    path = tmp_path / "model"
    with pytest.raises(InputError, match="already exists"), atomic_file(path, overwrite=False):
        write_file(path, b"first", overwrite=False)
    assert [(p, p.read_bytes()) for p in tmp_path.iterdir()] == [(path, b"first")]


def test_folder_on_a_volume_is_drafted_on_that_volume(tmp_path, monkeypatch):
    (volume := tmp_path / "volume").mkdir()
    monkeypatch.setattr(type(volume), "is_mount", lambda path: path == volume)
    with atomic_folder(volume) as draft:
        assert draft.parent == volume
        (draft / "model").write_bytes(b"weights")
    assert [(p.name, p.read_bytes()) for p in volume.iterdir()] == [("model", b"weights")]


def test_longest_name_can_be_written_and_a_place_inside_a_file_cannot(tmp_path):
    write_file(path := tmp_path / ("模" * 85), b"x")
    assert path.read_bytes() == b"x"
    with pytest.raises(InputError, match="inside a file"):
        write_file(path / "below", b"x")
