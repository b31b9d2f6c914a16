"""A call's id holds the time of its request, so that any gateway can tell whether it may yet be stored."""

import math
import re
import secrets

_ID = re.compile(r"chatcmpl-([0-9a-f]{12})[0-9a-f]{24}")


def new_call_id(arrival: float) -> str:
    return f"chatcmpl-{math.ceil(arrival * 1000):012x}{secrets.token_hex(12)}"


def arrival_of(id: str) -> float | None:
    """Never earlier than the request. None for an id that `new_call_id` did not make."""
    return int(found[1], 16) / 1000 if (found := _ID.fullmatch(id)) else None
