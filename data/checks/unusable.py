"""Text that is no answer at all: nothing, a refusal, or a server's error message."""

import re

_LONGEST_REFUSAL = 600
_LONGEST_ERROR = 4000

_SERVER_ERROR = re.compile(
    r"""
    [\[<(] [\w .-]{0,30} \b(?:error|exception|timeout|timed\ out|failed) \b (?: \s?[:\]>)] | \ \d{3} )
    | \{ \s{0,9} (?: "(?:object|type)": \s? "error" | "error": \s? [{"] )
    | (?:[\w-]{1,20}\ ){0,2} error (?:\ code)? \s? : \s? (?: [45]\d\d\b | .{0,80}? \b(?:
        http|timed?\ ?out|connection|rate.limit|api.key|overloaded|unavailable
        |context.length|out\ of\ memory|server|request|model|quota|upstream ) )
    | (?:openai|anthropic|httpx|httpcore|requests|urllib3?|aiohttp|litellm|torch|botocore)
      \.[\w.]{1,60} \s? [:(]
    | (?:api\w{0,20}|http\w{0,20}|ratelimit|connect\w{0,20}|timeout|internalserver|badrequest) error \s? [:(]
    | traceback\ \(most\ recent\ call\ last\)
    | <!doctype\ html> .{0,400}? <title> \s? [45]\d\d\b | <html> .{0,400}? <title> \s? [45]\d\d\b
    | (?:http(?:/[\d.]{1,3})?\ )? (?:error\ )? (?:[45]\d\d:?\ )?
      (?: internal\ server\ error | bad\ gateway | service\ (?:temporarily\ )?unavailable | gateway\ time-?out
        | too\ many\ requests | rate\ limit\ (?:exceeded|reached) | request\ timed\ out
        | upstream\ connect\ error
        | connection\ (?:refused|error|reset\ by\ peer) | cuda\ out\ of\ memory | an\ error\ occurred )
      \s? (?: $ | [.:!(,] | for\b | while\b | or\b )
    | [45]\d\d\ (?:client|server)\ error
    | (?:the\ )?(?:server|model)\ (?:is\ (?:currently\ )?overloaded|had\ an\ error)
    | (?:(?:sorry|oops)[,.!]?\ )? something\ went\ wrong .{0,80}? (?:try\ again|$)
    | this\ model's\ maximum\ context\ length
    """,
    re.IGNORECASE | re.VERBOSE | re.DOTALL,
)
_REFUSAL = re.compile(
    r"""
    (?: (?: (?:i'm|i\ am)\ (?:\w{1,9}\ )?(?:sorry|afraid) | sorry | i\ apologi[sz]e | unfortunately
          | (?:my\ )?apologies | as\ an?\ (?:ai|language\ model)[\w ]{0,30} ) [,.!]?\ (?:but\ )? ){0,3}
    (?: (?: i\ (?:can't|cannot|can\ not|won't|will\ not|must\ decline\ to|refuse\ to)
          | (?:i'm|i\ am)\ (?:not\ able|unable|not\ allowed|not\ going)\ to )
        \ (?:be\ able\ to\ )?
        (?:help(?!\ but)|assist|answer|provide|do|comply|fulfil|write|solve
          |give|generate|create|share|respond)
      | i\ (?:don't|do\ not)\ (?:know(?:\ the\ answer)?[.!]?$|have\ (?:enough\ information|the\ ability))
      | i\ (?:must\ )?(?:decline|refuse)\b )
    """,
    re.IGNORECASE | re.VERBOSE,
)
_DANGLING = re.compile(r"(?<!\bis)(?<!:) (?:by|the|and|of|we|then|equals|=|\+)\Z")


def breaks_off(text: str) -> bool:
    """Many logs do not say that an answer was cut off. Its last word may."""
    return _DANGLING.search(text.rstrip()[-16:]) is not None


def is_server_error(text: str) -> bool:
    return len(text) <= _LONGEST_ERROR and _SERVER_ERROR.match(text.strip()) is not None


def why_unusable(text: str) -> str | None:
    """The reason, if `text` is empty, a refusal or a server error message."""
    text = text.strip()
    if not text.strip("` \t\r\n.\u200b\ufeff\x00"):
        return "the answer is empty"
    if is_server_error(text):
        return "the answer is a server error message"
    # A long answer, or one with code, that opens with an apology goes on to answer after all.
    if len(text) <= _LONGEST_REFUSAL and "```" not in text and _REFUSAL.match(text.replace("\u2019", "'")):
        return "the answer is a refusal"
    return None
