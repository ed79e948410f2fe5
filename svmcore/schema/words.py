"""The words of a text."""

import re
import unicodedata
from functools import cache

# Chinese and Japanese have no spaces, so each of their characters counts as a word.
_IDEOGRAPHS = "\u3040-\u30ff\u3400-\u9fff"
# Nor have Thai, Lao, Burmese and Khmer, whose letters say too little alone: each two in a row count as a word.
_UNSPACED = "\u0e01-\u0eff\u1000-\u109f\u1780-\u17ff"
_LETTERS = re.compile(rf"[^\W{_IDEOGRAPHS}]+|[{_IDEOGRAPHS}]")
_MAY_HAVE_MARKS = re.compile("[\u0300-\u036f\u0483-\u0489\u0591-\u1dff\u20d0-\u20ff\u3099\ua66f-\uabff]")
_ASCII_WORDS = bytes(ord(letter.lower() if _LETTERS.match(letter) else " ") for letter in map(chr, range(256)))


def words(text: str, marks: bool = True) -> list[str]:
    """Without `marks`, a combining mark ends a word, which is how format 1 models were trained."""
    if text.isascii():
        # Bytes translate several times faster than text.
        return text.encode().translate(_ASCII_WORDS).decode().split()
    text = unicodedata.normalize("NFKC", text).casefold()
    if not marks or not _MAY_HAVE_MARKS.search(text):
        return _LETTERS.findall(text)
    word, cluster = _patterns()
    found: list[str] = []
    for run, spaced in word.findall(text):
        letters = cluster.findall(run)
        found += [spaced] if spaced else list(map(str.__add__, letters, letters[1:])) or letters
    return found


@cache
def _patterns() -> tuple[re.Pattern[str], re.Pattern[str]]:
    """Python's \\w leaves out the combining marks, in which Indic scripts write most of their vowels."""
    marks = "".join(mark for mark in map(chr, range(0x300, 0xFE00)) if unicodedata.category(mark)[0] == "M")
    letter = rf"[^\W{_IDEOGRAPHS}{_UNSPACED}]"
    return re.compile(rf"([{_UNSPACED}]+)|((?:{letter}[{marks}]*)+|[{_IDEOGRAPHS}])"), re.compile(rf".[{marks}]*")
