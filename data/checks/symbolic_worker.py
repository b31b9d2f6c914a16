"""Answers whether two LaTeX expressions are equal. A script, so that a runaway can be killed."""

import json
import sys
from contextlib import suppress

_MEMORY = 2 << 30


def main() -> None:
    from math_verify import LatexExtractionConfig, parse, verify

    if sys.platform == "linux":
        import resource

        resource.setrlimit(resource.RLIMIT_DATA, (_MEMORY, _MEMORY))
    for line in sys.stdin:
        # math-verify's own timeouts would report a slow comparison as a difference.
        expected, given = [
            parse(f"\\boxed{{{side}}}", [LatexExtractionConfig()], "no_fallback", parsing_timeout=0)
            for side in json.loads(line)
        ]
        equal = None
        if expected and given:
            with suppress(Exception):  # sympy raises many kinds where it cannot compare.
                equal = verify(expected, given, timeout_seconds=None, raise_on_error=True)
        print(json.dumps(equal), flush=True)


if __name__ == "__main__":
    main()
