import pytest

from verdigris.core.progress import progress_bar


@pytest.mark.parametrize(("total", "whole"), [(2000, " of 2,000"), (None, "")])
def test_off_a_terminal_progress_is_a_line_every_half_minute(capsys, total, whole):
    times = [100, 110, 131, 160, 161, 170]
    with progress_bar("Asking", total, iter(times).__next__) as advance:
        for _ in times[1:]:
            advance(8)
    assert capsys.readouterr().err.splitlines() == [f"Asking: 16{whole} (31 s)", f"Asking: 32{whole} (61 s)"]
