"""The HDUs of a FITS file, for images and catalogues, without trusting what its headers claim."""

import bz2
import gzip
import io
from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO, Any, cast

from astropy.io import fits

from lensspark.files import STREAMING_BYTES, File, is_transient

BLOCK_BYTES = 2880
MAX_HEADER_CARDS = 100_000
_CARD_BYTES = 80


@contextmanager
def open_fits_bytes(file: File, read_ahead: int = STREAMING_BYTES) -> Iterator[IO[bytes]]:
    """A file's FITS bytes, unzipped. `read_ahead` is as for `File.open`."""
    with file.open(read_ahead) as stream:
        if not file.is_zipped:
            yield stream
            return
        unzipped = _Gunzipped(fileobj=stream) if file.is_gzipped else _Bunzipped(stream)
        try:
            yield cast(IO[bytes], unzipped)
        finally:
            if unzipped.failure:
                raise unzipped.failure


def read_hdus(stream: IO[bytes]) -> fits.HDUList:
    """The HDUs in a stream, each parsed when it is first reached."""
    stream.seek(0)
    # By its first bytes astropy would unzip a file of any name, with none of the checks here.
    if stream.read(6) != b"SIMPLE":
        raise OSError("it does not start with FITS's SIMPLE card")
    stream.seek(0)
    return fits.open(stream, memmap=False, lazy_load_hdus=True)


def whole_hdus(file: File, stream: IO[bytes]) -> Iterator[Any]:
    """As `read_hdus`, but raises EOFError at an HDU that claims more data than the file holds."""
    for hdu in read_hdus(stream):
        end = end_of(hdu)
        # Unzipping stops where the bytes do. It is there already, as astropy skips to each end.
        size = stream.seek(max(end, stream.tell())) if file.is_zipped else file.size
        # Some writers leave out the padding of the last block, which harms no data.
        padding = 0 if isinstance(hdu, fits.CompImageHDU) else -hdu.size % BLOCK_BYTES
        if size < end - padding:
            raise EOFError(f"it is truncated, at {size:,} of {end:,} bytes")
        yield hdu


def end_of(hdu: Any) -> int:
    """The bytes in the unzipped file up to the end of `hdu`."""
    place = hdu.fileinfo()
    return int(place["datLoc"] + place["datSpan"])


class _Unzipped(io.BufferedIOBase):
    """Stops a header that never ends, since a small file can unzip to any length.

    Attributes:
        failure: That, or a transient error. astropy takes either for the end of a zipped file.
    """

    failure: Exception | None = None
    _header_bytes = 0

    def read(self, size: int | None = -1) -> bytes:
        # astropy reads a header a block at a time, and seeks past the data that follows it.
        self._header_bytes = self._header_bytes + BLOCK_BYTES if size == BLOCK_BYTES else 0
        if self._header_bytes > MAX_HEADER_CARDS * _CARD_BYTES + BLOCK_BYTES:
            self.failure = OSError(f"a header has no END within {MAX_HEADER_CARDS:,} cards")
        if self.failure:
            raise self.failure
        try:
            return super().read(size)
        except Exception as error:
            self.failure = error if is_transient(error) else None
            raise

    def seek(self, offset: int, whence: int = 0) -> int:
        self._header_bytes = 0
        return super().seek(offset, whence)


class _Gunzipped(_Unzipped, gzip.GzipFile):
    pass


class _Bunzipped(_Unzipped, bz2.BZ2File):
    pass
