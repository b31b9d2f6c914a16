"""Finds the keys and passwords in a text, so that no message or file repeats them."""

import re
from collections.abc import Iterator

PLACEHOLDER = "REDACTED"
"""A bare word, so that code and JSON around it stay valid."""

_NAME = r"(?:api[_-]?key|secret(?:[_-]?access)?(?:[_-]?key)?|token|(?:access|account|private)[_-]?key)"
_PASSWORD = r"(?:password|passwd|passphrase|pwd)"
_IS = r"""\\?["']?[ \t]{0,9}(?::=|=>|[:=]|\bis\b:?)[ \t]{0,9}"""
_MIXED = r"(?=[^\s\d]{0,200}\d)(?=[^\sA-Za-z]{0,200}[A-Za-z])"
# Each kind has words without which it cannot match. Looking for those first is many times faster.
_KINDS: dict[str, tuple[tuple[str, ...], str]] = {
    "private key": (
        ("private key",),
        r"(-----BEGIN [A-Z ]{0,20}PRIVATE KEY[A-Z ]{0,9}-----"
        r"(?>(?:(?>(?:\s|\\[nr])*)(?:[A-Za-z0-9+/=]{16,}+|[\w-]{4,12}: [^\n\\]{1,80}+))+)"
        r"(?:(?:[\sA-Za-z0-9+/=]|\\[nr]){0,40}-----END [A-Z ]{0,40}-----)?)",
    ),
    "API key": (
        ("sk-", "k_live_", "k_test_", "hf_", "aiza", "gsk_", "xai-", "whsec_", "sg."),
        r"(?<![\w-])((?:sk-|xai-|gsk_|whsec_|[sr]k_(?:live|test)_)(?=[a-z_-]{0,200}[A-Z\d])[\w-]{16,}"
        r"|hf_[A-Za-z0-9]{30,}|AIza[\w-]{35}|SG\.[\w-]{22}\.[\w-]{43})",
    ),
    "AWS key": (("akia", "asia"), r"\b((?:AKIA|ASIA)[A-Z0-9]{16})\b"),
    "access token": (
        (
            "ghp_",
            "gho_",
            "ghu_",
            "ghs_",
            "ghr_",
            "github_pat_",
            "glpat-",
            "xox",
            "npm_",
            "pypi-",
            "dapi",
            "ya29.",
        ),
        r"(?<![\w-])(gh[pousr]_[A-Za-z0-9]{30,}|github_pat_\w{30,}|glpat-[\w-]{20,}|xox[abeprs]-[\w-]{10,}"
        r"|npm_[A-Za-z0-9]{36}|pypi-AgE[\w-]{40,}|dapi[0-9a-f]{32}|ya29\.[\w-]{30,})",
    ),
    "web token": (("eyj",), r"(?<![\w-])(eyJ[\w-]{8,}+\.eyJ[\w-]{8,}+\.[\w-]*)"),
    "webhook": (("hooks",), r"(?:hooks\.slack\.com/services|discord\.com/api/webhooks)/([\w/-]{20,})"),
    "authorization header": (
        ("bearer ", "basic "),
        rf"(?i:bearer|authorization\\?[\"']?: \\?[\"']?basic) {_MIXED}([\w.~+/-]{{16,}}=*)",
    ),
    "password in a URL": (("://",), r"://[^\s/:@]{0,200}:(?![{$<%*]|(?i:pass(?:word)?)@)([^\s/@]{1,200})@"),
    "named key": (
        ("key", "secret", "token"),
        rf"""(?i:{_NAME}|api key){_IS}(?:\\?["'`])?{_MIXED}([\w+/-]{{16,}}+=*+)(?![(\[]|\.\w)""",
    ),
    "password": (
        ("pass", "pwd"),
        rf"""(?i:{_PASSWORD}){_IS}(?:\\?["'`](?![{{$<%*]){_MIXED}([^\s"'`\\]{{6,200}})\\?["'`]"""
        rf"""|{_MIXED}([\w!@#%^&*+-]{{8,200}}+)(?![(\[]|\.\w))""",
    ),
}
_PATTERNS = {kind: (hints, re.compile(pattern)) for kind, (hints, pattern) in _KINDS.items()}
_ANY_HINT = tuple({hint for hints, _ in _KINDS.values() for hint in hints})


def _find(text: str) -> Iterator[tuple[str, int, int]]:
    lowered = text.lower()
    if not any(map(lowered.__contains__, _ANY_HINT)):
        return
    for kind, (hints, pattern) in _PATTERNS.items():
        if any(hint in lowered for hint in hints):
            for match in pattern.finditer(text):
                if match[match.lastindex or 0] != PLACEHOLDER:
                    yield kind, *match.span(match.lastindex or 0)


def redact_text(text: str) -> tuple[str, dict[str, str]]:
    """The text without its secrets, and the kind of each secret."""
    pieces: list[str] = []
    kinds: dict[str, str] = {}
    done = 0
    for kind, start, end in sorted(_find(text), key=lambda found: (found[1], -found[2])):
        if start >= done:
            pieces += [text[done:start], PLACEHOLDER]
            kinds[text[start:end]] = kind
        done = max(done, end)
    return "".join([*pieces, text[done:]]), kinds
