"""Bytes to text. A byte that does not decode becomes a lone surrogate, so that only its row is broken.

The choice of an encoding is ours, and strict: charset-normalizer takes short Windows-1252 files for Central
European ones, and UTF-8 with one damaged row for another code page, which garbles every row in silence.
"""

import codecs
import itertools
import re
from collections.abc import Iterator

from sts_encoder.errors import InputError
from sts_encoder.io.formats.options import Reading

UNDECODED = re.compile("[\ud800-\udfff]")

_KEEP_BAD_BYTES = "sts-encoder-keep"
_BYTE_ORDER_MARKS = {
    codecs.BOM_UTF8: "utf-8",
    codecs.BOM_UTF32_LE: "utf-32-le",
    codecs.BOM_UTF32_BE: "utf-32-be",
    codecs.BOM_UTF16_LE: "utf-16-le",
    codecs.BOM_UTF16_BE: "utf-16-be",
}
_CANDIDATES = (
    "cp1252",
    "cp1250",
    "cp1251",
    "cp1253",
    "cp1256",
    "mac-roman",
    "shift_jis",
    "gb18030",
    "euc-kr",
)
_HEAD_BYTES = 4096
# What other code pages look like in Windows-1252: whole words of accents, or symbols inside words.
_NOT_WESTERN = re.compile("[À-ÿ]{4,}|(?<=[a-zà-ÿ])[¡-¬¯-³µ¶¸¹»-¿ƒ†‡ˆ‰‹›˜ŽŠŸÀ-Þ]+(?=[a-zà-ÿ])|[ƒ‚][^\\s]")
_BEYOND_ASCII = re.compile("[^\x00-\x7f]+")


def decode(chunks: Iterator[bytes], reading: Reading) -> Iterator[str]:
    head = next(chunks, b"")
    encoding = _declared_encoding(head, reading)
    chunks = itertools.chain([head], chunks)
    if encoding is None:
        # ASCII reads the same in every candidate, so the choice waits for the first other byte.
        for chunk in chunks:
            if not chunk.isascii():
                following = next(chunks, b"")
                encoding = _guess_encoding(chunk + following, reading, is_whole=not following)
                chunks = itertools.chain([chunk, following], chunks)
                break
            yield chunk.decode("ascii")
    reading.encoding = encoding or "utf-8"
    decoder = codecs.getincrementaldecoder(reading.encoding)(_KEEP_BAD_BYTES)
    try:
        yield decoder.decode(next(chunks, b"")).lstrip("\ufeff")
        yield from map(decoder.decode, chunks)
        yield decoder.decode(b"", final=True)
    except UnicodeError:
        raise InputError(f"{reading.file} is not {encoding}: name its encoding with --encoding") from None


def has_undecoded(text: str) -> bool:
    try:
        return not (text.isascii() or text.encode())
    except UnicodeEncodeError:
        return True


def undecoded_reason(reading: Reading) -> str:
    return f"it has bytes that are not {reading.encoding} (see --encoding)"


def _declared_encoding(head: bytes, reading: Reading) -> str | None:
    """A byte order mark is proof, so in a folder of mixed files it wins over --encoding."""
    for mark, encoding in _BYTE_ORDER_MARKS.items():
        if head.startswith(mark):
            return encoding
    if reading.options.encoding:
        return reading.options.encoding
    head = head[:_HEAD_BYTES]
    even, odd = head[0::2].count(0), head[1::2].count(0)
    if max(even, odd) > len(head) / 50 and max(even, odd) > max(2, 10 * min(even, odd)):
        return "utf-16-be" if even > odd else "utf-16-le"
    if even + odd > max(8, len(head) / 500) and has_undecoded(head.decode(errors="surrogateescape")):
        raise InputError(f"{reading.file} is not text, Parquet or xlsx: convert it, or name its --encoding")
    return None


def _guess_encoding(sample: bytes, reading: Reading, *, is_whole: bool) -> str:
    text = codecs.getincrementaldecoder("utf-8")("surrogateescape").decode(sample, final=is_whole)
    if not has_undecoded(text):
        return "utf-8"
    bad = len(text) - len(UNDECODED.sub("", text))
    good = len(text) - bad - len(text.encode("ascii", "ignore"))
    # Other encodings seldom form valid UTF-8 by chance, so this is UTF-8 with some broken rows.
    if good >= bad:
        return "utf-8"
    candidates = [name for name in _CANDIDATES if _decodes(sample, name)]
    if "cp1252" in candidates and _looks_western(sample.decode("cp1252")):
        reading.warn("not UTF-8, so read as Windows-1252; if accents look wrong, pass --encoding")
        return "cp1252"
    raise InputError(
        f"{reading.file} is not valid UTF-8 and its encoding is ambiguous: pass --encoding with one of "
        f"{', '.join(candidates)}, or with utf-8 if only some rows are damaged"
    )


def _decodes(sample: bytes, encoding: str) -> bool:
    try:
        codecs.getincrementaldecoder(encoding)().decode(sample)
    except UnicodeDecodeError:
        return False
    return True


def _looks_western(text: str) -> bool:
    return len(_NOT_WESTERN.findall(text)) <= len(_BEYOND_ASCII.findall(text)) / 10


def _keep_bad_bytes(error: UnicodeError) -> tuple[str, int]:
    if not isinstance(error, UnicodeDecodeError):
        raise error
    return "".join(chr(0xDC00 + byte) for byte in error.object[error.start : error.end]), error.end


codecs.register_error(_KEEP_BAD_BYTES, _keep_bad_bytes)
