"""A file's content, a block at a time: unpacked, counted against the limit, and for text turned into UTF-8."""

import codecs
import gzip
import io
import re
from typing import IO, Any

from svmcore.data import Limits
from svmcore.data.cells import shown
from svmcore.errors import InputError
from svmcore.readers.request import Expected, Request
from svmcore.readers.signatures import GZIP

_STEP = 1 << 22
_UNICODE = ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"]
_CODE_PAGES = [f"cp{number}" for number in (1252, 1250, 1251, 1253, 1254, 1255, 1256, 1257, 932, 949)] + ["gb18030"]
_NOT_ASCII = re.compile(rb"[\x80-\xff]")
_WORD_NOT_ASCII = re.compile(r"\w{0,30}[^\x00-\x7f]\w{0,30}")


class ByteStream:
    """Reads forwards only, so that a pipe or a gzip file is as good as any."""

    def __init__(self, file: IO[bytes], limits: Limits) -> None:
        self._file: Any = file
        self._limits, self._count, self._ahead = limits, 0, b""
        self._seekable = file.seekable()
        if self._seekable:
            self._size = file.seek(0, io.SEEK_END)
            file.seek(0)
        if self.peek(len(GZIP)) == GZIP:
            self._file, self._ahead = gzip.GzipFile(fileobj=_Rejoined(self._ahead, file)), b""
            self._seekable = False

    def peek(self, size: int) -> bytes:
        start = self.read(size)
        if self._seekable:
            self._file.seek(-len(start), io.SEEK_CUR)
        else:
            self._ahead = start + self._ahead
        return start

    def read(self, size: int | None = None) -> bytes:
        """`size` bytes, fewer only at the end; or all that is left."""
        if self._seekable:
            return self._read_in_place(size)
        content = io.BytesIO()
        content.write(self._ahead[:size])
        self._ahead = self._ahead[content.tell() :]
        while size is None or content.tell() < size:
            block = self._file.read(_STEP if size is None else min(_STEP, size - content.tell()))
            if not block:
                break
            self._count += len(block)
            self._limits.check_bytes(self._count)
            content.write(block)
        return content.getvalue()

    def _read_in_place(self, size: int | None) -> bytes:
        """A file of known size is checked before it is read, and in one piece, which spares a copy."""
        start = self._file.tell()
        end = self._size if size is None else min(self._size, start + size)
        self._limits.check_bytes(end)
        content: bytes = self._file.read(end - start)
        return content

    def seekable_file(self) -> IO[bytes]:
        """For the formats that keep their index at the end. The reader counts what it unpacks from them."""
        if not self._seekable:
            return io.BytesIO(self.read())
        self._file.seek(0)
        file: IO[bytes] = self._file
        return file


class _Rejoined:
    def __init__(self, start: bytes, rest: IO[bytes]) -> None:
        self._start, self._rest = io.BytesIO(start), rest

    def read(self, size: int = -1) -> bytes:
        return self._start.read(size) or self._rest.read(size)

    def seek(self, offset: int) -> int:
        raise io.UnsupportedOperation


class TextStream:
    """Whole lines, as UTF-8 with no byte-order mark, each ending in a line feed."""

    def __init__(self, content: ByteStream, request: Request) -> None:
        self._content, self._request = content, request
        self._decoder: codecs.IncrementalDecoder | None = None
        self._ahead, self._partial, self._lines = b"", b"", 0
        self.exhausted = False
        self.encoding = request.dialect.encoding or "utf-8"
        self.notes: tuple[str, ...] = ()

    @property
    def at_end(self) -> bool:
        return self.exhausted and not self._ahead

    def peek(self) -> bytes:
        """The next block, which stays unread."""
        self._ahead = self._ahead or self._next_lines()
        return self._ahead

    def take(self) -> bytes:
        """The next block. It is empty only at the end."""
        block, self._ahead = self.peek(), b""
        return block

    def _next_lines(self) -> bytes:
        size, parts = self._request.batch_bytes, [self._partial]
        while not self.exhausted:
            raw = self._content.read(size)
            self.exhausted = size is None or not self._content.peek(1)
            parts.append(self._as_utf8(raw))
            if b"\n" in parts[-1] or b"\r" in parts[-1][:-1]:
                break
        text = b"".join(list(filter(None, parts)))
        # A carriage return at the very end may be the first half of a line end.
        end = len(text) if self.exhausted else max(text.rfind(b"\n"), text.rfind(b"\r", 0, -1)) + 1
        text, self._partial = text[:end], text[end:]
        if b"\r" in text:
            text = text.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
        text = text if self._lines else text.removeprefix(codecs.BOM_UTF8)
        self._lines += 0 if self.exhausted else text.count(b"\n")
        return text + b"\n" if text and not text.endswith(b"\n") else text

    def _as_utf8(self, raw: bytes) -> bytes:
        given = self._request.dialect.encoding
        # ASCII is the same in every code page, so the choice waits for the first block that has anything else.
        if self._decoder is None and not given and raw.isascii() and b"\0" not in raw[:4]:
            return raw
        first = self._decoder is None
        if self._decoder is None:
            self.encoding = given or _detected(raw, self._request.expected)
            self._decoder = codecs.getincrementaldecoder(self.encoding)()
        try:
            text = self._decoder.decode(raw, self.exhausted)
            content = text.encode()
        except UnicodeError as error:
            line = self._lines + raw.count(b"\n", 0, getattr(error, "start", 0)) + 1
            raise InputError(
                f"line {line} is not {self.encoding} text: set `encoding` to the file's own, or save it as UTF-8"
            ) from None
        if first and not given and not self.encoding.startswith("utf"):
            word = next(iter(_WORD_NOT_ASCII.findall(text[: _evidence_start(raw) + 10_000])), "")
            remedy = "if that is misspelt, set `encoding` or save the file as UTF-8"
            self.notes = (f"the text is not Unicode and was read as {self.encoding}, as in {shown(word)}: {remedy}",)
        return content


def _evidence_start(raw: bytes) -> int:
    """Where the first line that is not ASCII starts. Wide encodings show themselves from the first byte."""
    found = None if b"\0" in raw[:4] else _NOT_ASCII.search(raw)
    return max(raw.rfind(b"\n", 0, found.start()) + 1, found.start() - 1000) if found else 0


def _spelling_most(sample: bytes, words: tuple[str, ...]) -> str | None:
    """The encoding in which the most of these words stand in the sample, if any do."""

    def found(encoding: str) -> int:
        spellings = (word.encode(encoding, "ignore") for word in words)
        return sum(own in sample for own, word in zip(spellings, words, strict=True) if own.decode(encoding) == word)

    best = "utf-8" if found("utf-8") else max(_CODE_PAGES, key=found)
    return best if found(best) else None


def _detected(raw: bytes, expected: Expected) -> str:
    """A model narrows the choice to the code page that spells its own words, or else that of its training file."""
    import chardet

    raw = raw[_evidence_start(raw) :]
    known = _spelling_most(raw[:20_000], expected.words) or expected.encoding
    own = [*_UNICODE, known] if known and not known.startswith("utf") else None
    era = chardet.EncodingEra.ALL if own else chardet.EncodingEra.MODERN_WEB | chardet.EncodingEra.LEGACY_ISO
    name = chardet.detect(raw, encoding_era=era, include_encodings=own, prefer_superset=True)
    if name["encoding"] is None:
        raise InputError("the file is neither text nor a format that is read: save it as CSV in UTF-8")
    return codecs.lookup(name["encoding"]).name
