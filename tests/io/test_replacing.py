"""A file is replaced whole, also while another program reads it."""

import sys
import threading

import pytest

from mercer._support import files


@pytest.fixture
def path(tmp_path):
    (tmp_path / "model").write_bytes(b"old")
    return tmp_path / "model"


def replace(path):
    with files.replacing(path) as stream:
        stream.write(b"new")


def test_a_brief_reader_does_not_stop_the_writer(path):
    closer = threading.Timer(0.2, path.open("rb").close)
    closer.start()
    replace(path)
    closer.join()
    assert path.read_bytes() == b"new"


def test_a_lasting_reader_keeps_the_old_content(path, monkeypatch):
    monkeypatch.setattr(files, "_SECONDS_FOR_READERS", 0.1)
    with path.open("rb") as reader:
        if sys.platform == "win32":
            with pytest.raises(PermissionError, match="another program has it open"):
                replace(path)
        else:
            replace(path)
        assert reader.read() == b"old"
    assert list(path.parent.iterdir()) == [path]


def test_the_check_leaves_nothing_behind(path):
    files.check_replaceable(path)
    assert [each.read_bytes() for each in path.parent.iterdir()] == [b"old"]
    with pytest.raises(FileNotFoundError):
        files.check_replaceable(path.parent / "absent" / "model")
