"""One-line answers that end in their result. Longer ones have working, which another result would not fit."""

import re

NUMBER = r"-?\d+(?:\.\d+)?"
_ONE_STATEMENT = re.compile(rf"([^\n]{{1,100}}(?: ==?| is| equals) )({NUMBER})(\.?)")


def with_result(answer: str, result: str) -> str | None:
    found = _ONE_STATEMENT.fullmatch(answer.strip())
    return f"{found[1]}{result}{found[3]}" if found else None


def near_miss(answer: str) -> str | None:
    """The same line with a whole result that is out by one, up as often as down."""
    found = _ONE_STATEMENT.fullmatch(answer.strip())
    if found and re.fullmatch(r"-?\d{1,18}", found[2]):
        return with_result(answer, str(int(found[2]) ^ 1))
    return None
