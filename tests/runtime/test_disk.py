import pytest

from breakeven.runtime.disk import atomic_write, cache_folder


def test_a_failed_write_leaves_the_earlier_file(tmp_path):
    (path := tmp_path / "scores.csv").write_text("earlier")
    with pytest.raises(KeyboardInterrupt), atomic_write(path) as draft:
        draft.write_text("half")
        raise KeyboardInterrupt
    assert [(file, file.read_text()) for file in tmp_path.iterdir()] == [(path, "earlier")]


def test_no_cache_where_no_folder_can_be_made(tmp_path, monkeypatch):
    (tmp_path / "file").touch()
    monkeypatch.setenv("BREAKEVEN_CACHE_DIR", str(tmp_path / "file"))
    assert cache_folder("unwritable") is None


def test_a_private_file_stays_private(tmp_path):
    (path := tmp_path / "scores.csv").touch(0o600)
    with atomic_write(path) as draft:
        draft.write_text("new")
    assert (path.read_text(), path.stat().st_mode & 0o777) == ("new", 0o600)
