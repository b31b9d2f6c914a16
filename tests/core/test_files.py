import os
import stat

import pytest

from verdigris.core.errors import InputError
from verdigris.core.files import write_text


def test_a_private_file_stays_private_when_it_is_replaced(tmp_path):
    (path := tmp_path / "pairs.jsonl").touch(0o600)
    write_text(path, "new")
    assert (path.read_text(), stat.S_IMODE(path.stat().st_mode)) == ("new", 0o600)


def test_a_pipe_is_not_replaced_by_a_file(tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    with pytest.raises(InputError, match="a device or a pipe"):
        write_text(pipe, "new")
    assert pipe.is_fifo()
