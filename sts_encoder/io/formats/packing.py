"""A file's bytes, unpacked if they are gzip or zstd, whatever the file is called."""

from collections.abc import Callable, Generator, Iterator
from contextlib import closing

import pyarrow as pa

from sts_encoder.errors import InputError
from sts_encoder.io import limits
from sts_encoder.store.locations import first_line

Opener = Callable[[], pa.NativeFile]

CHUNK_BYTES = 2 << 20
_USUAL_EXPANSION = 20
# pzstd starts with a skippable frame.
_CODECS = {b"\x1f\x8b\x08": "gzip", b"\x28\xb5\x2f\xfd": "zstd", b"\x50\x2a\x4d\x18": "zstd"}


def codec_of(head: bytes) -> str | None:
    return next((codec for magic, codec in _CODECS.items() if head.startswith(magic)), None)


def read_chunks(name: str, open_file: Opener, codec: str | None) -> Iterator[bytes]:
    if codec:
        _refuse_bomb(name, open_file, codec)
    return (chunk for chunk, _ in _unpack(name, open_file, codec))


def check_unpacked_size(name: str, unpacked: int, packed: int) -> None:
    if unpacked > max(limits.MAX_UNPACKED_BYTES, limits.MAX_EXPANSION * packed):
        raise InputError(
            f"{name} unpacks to over {limits.MAX_UNPACKED_BYTES / 1e9:g} GB and over {limits.MAX_EXPANSION} "
            "times its size, which is the limit: if that is right, decompress it first"
        )


def _refuse_bomb(name: str, open_file: Opener, codec: str) -> None:
    """Unpacks without parsing for as long as the file expands suspiciously, so that a refusal is quick."""
    with closing(_unpack(name, open_file, codec)) as chunks:
        for _, expansion in chunks:
            if expansion < _USUAL_EXPANSION:
                return


def _unpack(name: str, open_file: Opener, codec: str | None) -> Generator[tuple[bytes, float], None, None]:
    """Chunks, each with the ratio of bytes unpacked to bytes read so far."""
    try:
        with open_file() as packed:
            size, unpacked = packed.size(), 0
            stream = pa.CompressedInputStream(packed, codec) if codec else packed
            while chunk := stream.read(CHUNK_BYTES):
                unpacked += len(chunk)
                check_unpacked_size(name, unpacked, size)
                yield chunk, unpacked / packed.tell()
    except OSError as error:
        raise InputError(f"{name} cannot be read to its end ({first_line(error)}): copy it again") from None
