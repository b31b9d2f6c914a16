"""Answers whether two LaTeX expressions are equal. A script, so that a runaway simplification can be killed."""

import json
import sys

_MEMORY = 2 << 30


def main() -> None:
    from math_verify import LatexExtractionConfig, parse, verify

    if sys.platform == "linux":
        import resource

        resource.setrlimit(resource.RLIMIT_DATA, (_MEMORY, _MEMORY))
    for line in sys.stdin:
        # math-verify's own timeouts would report a slow comparison as a difference.
        sides = [
            parse(f"\\boxed{{{side}}}", [LatexExtractionConfig()], "no_fallback", parsing_timeout=0)
            for side in json.loads(line)
        ]
        try:
            equal = verify(*sides, timeout_seconds=None, raise_on_error=True) if all(sides) else None
        except Exception:
            equal = None
        print(json.dumps(equal), flush=True)


if __name__ == "__main__":
    main()
