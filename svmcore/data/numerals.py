"""How numbers are written in text. Every cell that is read as a number is read by these rules."""

import re

# Patterns that Python and Arrow (RE2) read alike. Thousands may be set apart by the other mark, spaces or apostrophes.
_SPACES = " \xa0\u202f'"
NUMERAL = {
    mark: rf"[+-]?(?:(?:\d+|[1-9]\d{{0,2}}(?:[{other}{_SPACES}]\d{{3}})+)(?:[{mark}]\d*)?|[{mark}]\d+)(?:[eE][+-]?\d+)?"
    for mark, other in (".,", ",.")
}
_MATCHES = {mark: re.compile(pattern, re.ASCII).fullmatch for mark, pattern in NUMERAL.items()}
_PLAIN = {".": str.maketrans("", "", "," + _SPACES), ",": str.maketrans(",", ".", "." + _SPACES)}
# Full-width forms, the minus sign, and Arabic, Persian, Devanagari and Thai digits. NFKC would also make 5² into 52.
_AS_ASCII = (
    {0xFF01 + i: 0x21 + i for i in range(94)}
    | {zero + i: 0x30 + i for zero in (0x660, 0x6F0, 0x966, 0xE50) for i in range(10)}
    | {0x2212: 0x2D}
)


def ascii_digits(text: str) -> str:
    return text if text.isascii() else text.translate(_AS_ASCII)


def parse_number(text: str, decimal: str) -> float | None:
    text = ascii_digits(text)
    return float(text.translate(_PLAIN[decimal])) if _MATCHES[decimal](text) else None


def is_number(text: str) -> bool:
    """Whether the text is a number with either decimal mark."""
    text = ascii_digits(text)
    return bool(_MATCHES["."](text) or _MATCHES[","](text))
