import pytest

from breakeven.utils.atomic_file import atomic_write


def test_a_failed_write_leaves_the_earlier_file(tmp_path):
    (path := tmp_path / "scores.csv").write_text("earlier")
    with pytest.raises(KeyboardInterrupt), atomic_write(path) as draft:
        draft.write_text("half")
        raise KeyboardInterrupt
    assert [(file, file.read_text()) for file in tmp_path.iterdir()] == [(path, "earlier")]


def test_a_private_file_stays_private(tmp_path):
    (path := tmp_path / "scores.csv").touch(0o600)
    with atomic_write(path) as draft:
        draft.write_text("new")
    assert (path.read_text(), path.stat().st_mode & 0o777) == ("new", 0o600)
