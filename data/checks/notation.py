"""One spelling for the many ways in which models write numbers and operators."""

import re
from fractions import Fraction

Number = int | Fraction

# Digits are capped so that no conversion is slow; longer runs are not read as numbers at all.
DECIMAL = r"(?:\d{1,3}(?:,\d{3}){1,20}(?!\d)|\d{1,400})(?:\.\d{1,400})?|\.\d{1,400}"
SCALES = {"hundred": 100, "thousand": 10**3, "million": 10**6, "billion": 10**9, "trillion": 10**12}

_MEASURE = re.compile(
    r" ?((?:milli|centi|kilo)?(?:met(?:er|re)|gram|lit(?:er|re)|second)s?|[kcm]?m|[km]?g|ml|lbs?|ft|feet|foot"
    r"|inch(?:es)?|(?:minute|min|hour|day|week|month|year|mile|yard|pound|ounce|dollar|cent)s?|\u00b0[cf])\b",
    re.IGNORECASE,
)
_CONVERSIONS = (7, 12, 24, 60, 100, 1000, 3600)

_CHARACTERS = str.maketrans(
    {"\u2212": "-", "\u2013": "-", "\u00d7": "*", "\u00b7": "*", "\u22c5": "*", "\u00f7": "/", "\u2260": "!="}
    | {"\u2019": "'", "\u2018": "'", "\u201c": '"', "\u201d": '"', "\u00a0": " ", "\u202f": " "}
    | {"\u00b2": "^2", "\u00b3": "^3", "\u20ac": "", "\u00a3": "", "\u2192": "->", "\u2248": "~"}
)
_CALCULATOR_NOTE = re.compile(r"<<[^<>=\n]{1,200}=[^<>\n]{0,60}>>")
_EMPHASIS = re.compile(r"(?<![\w)*])(\*{1,3})(?=[^\s*])([^\n]{1,200}?)(?<=[^\s*])\1(?![\w(*])")
_LIST_MARKER = re.compile(r"^ {0,8}(?:[-*+>]|\d{1,2}[.)]|#{1,3}|Step \d{1,2}[:.]) +(?=\S)", re.MULTILINE)
# Quoted strings are matched first and kept: a dollar sign or a backtick in one is part of the value.
_DELIMITER = re.compile(r"""((?<![\w'])'[^'\n]{0,80}'(?!\w))|[$`]""")
_WORD_OPERATOR = re.compile(r"(?<=[\d)]) (x|plus|minus|times|multiplied by|divided by) (?=[\d(]|-\d)")
_WORD_OPERATORS = {"plus": " + ", "minus": " - ", "divided by": " / "}
_LATEX = [
    (re.compile(pattern), replacement)
    for pattern, replacement in (
        (r"\\(?:text|textbf|mathrm|mathbf|mbox)\{([^{}]{0,80})\}", r"\1"),
        (r"\\(?:left|right)(?![a-z])|\\[()\[\]!,$]|\^\{?\\circ\}?|&(?= ?=)", ""),
        (r"\\\\|\\(?:begin|end)\{(?:align|aligned|equation)\*?\}", "\n"),
        (r"\\(?:times|cdot)(?![a-z])", "*"),
        (r"\\div(?![a-z])", "/"),
        (r"\\neq?(?![a-z])", "!="),
        (r"\\approx", "~"),
        (r"\\[ ;]|\\quad", " "),
        (r"\\%", "%"),
        (r"\{,\}", ","),
        (r"(\d) ?\\[dt]?frac\{(\d{1,9})\}\{(\d{1,9})\}", r"\1 \2/\3"),
        (r"\\[dt]?frac\{(-?[\d.]{1,30})\}\{([\d.]{1,30})\}", r"(\1/\2)"),
        (r"\\[dt]?frac\{([\d .+*/()-]{1,60})\}\{([\d.]{1,30})\}", r"((\1)/\2)"),
        (r"\^\{(-?\d{1,9})\}", r"^\1"),
    )
]


def plain(text: str) -> str:
    """`text` without Markdown and LaTeX dressing, and with ASCII operators."""
    if not text.isascii():
        text = text.translate(_CHARACTERS)
    if "<<" in text:
        text = _CALCULATOR_NOTE.sub("", text)
    if "<answer>" in text:
        text = text.replace("<answer>", "\nAnswer: ").replace("</answer>", "\n")
    if "\\" in text or "{" in text:
        for pattern, replacement in _LATEX:
            text = pattern.sub(replacement, text)
    if "$" in text or "`" in text:
        text = _DELIMITER.sub(lambda match: match[1] or "", text)
    if "*" in text:
        text = _EMPHASIS.sub(r"\2", text)
    text = _WORD_OPERATOR.sub(lambda match: _WORD_OPERATORS.get(match[1], " * "), text)
    return _LIST_MARKER.sub("", text)


def decimal_value(digits: str) -> Number:
    whole, _, decimals = digits.replace(",", "").partition(".")
    return Fraction(int(whole + decimals), 10 ** len(decimals)) if decimals else int(whole)


def decimal_places(digits: str) -> int:
    return len(digits.partition(".")[2])


def nearly_equal(first: Number, second: Number) -> bool:
    """Equal, but for the error of floating point. Whole numbers have none."""
    if first == second:
        return True
    return not (first.denominator == second.denominator == 1) and abs(first - second) * 10**12 <= abs(second)


def is_rounding(shown: Number, exact: Number, places: int) -> bool:
    """Whether `shown` is `exact`, rounded up or down to that many decimal places."""
    return abs(shown - exact) * 10**places < 1


def measure_at(text: str, position: int) -> str:
    """The unit of length, mass, time or the like that stands there, if any."""
    return unit[1].lower() if (unit := _MEASURE.match(text, position)) else ""


def is_conversion(first: Number, second: Number) -> bool:
    return any(first * factor == second or second * factor == first for factor in _CONVERSIONS)


def show_number(value: Number) -> str:
    if abs(value) > 10**40:
        return "a number of over 40 digits"
    return str(value.numerator) if value.denominator == 1 else f"{float(value):.12g}"
