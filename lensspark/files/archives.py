"""The members of a zip archive, each of which can be read without the archive's directory."""

import struct
from typing import IO, NamedTuple
from zipfile import ZIP_DEFLATED, ZIP_STORED, BadZipFile, ZipExtFile, ZipFile, ZipInfo

from lensspark.errors import InputError
from lensspark.files.streams import RangeStream

# Noise hardly compresses, so only an archive of next to nothing grows like this.
_BOMB_BYTES, _BOMB_RATIO = 1 << 30, 200
_LOCAL_HEADER = struct.Struct("<4s22xHH")  # its mark, and the lengths of its two texts
_IS_ENCRYPTED = 1


class Member(NamedTuple):
    """Where a file lies in an archive. `offset` is that of its header; sizes are bytes."""

    offset: int
    packed_size: int
    is_deflated: bool
    crc: int


def list_members(path: str, size: int, stream: IO[bytes]) -> dict[str, tuple[int, Member]]:
    """The unpacked size and the place of each file in the archive at `path`, by name."""
    try:
        with ZipFile(stream) as archive:
            entries = [entry for entry in archive.infolist() if not entry.is_dir()]
    except (BadZipFile, NotImplementedError, ValueError) as error:
        raise InputError(f"{path} is not a whole zip archive ({error}); fetch it again") from None
    refuse_bomb(path, size, sum(entry.file_size for entry in entries))
    members = {}
    for entry in entries:
        is_deflated = entry.compress_type == ZIP_DEFLATED
        if entry.flag_bits & _IS_ENCRYPTED or not (
            is_deflated or entry.compress_type == ZIP_STORED
        ):
            raise InputError(
                f"{path} is encrypted, or is packed by another method than deflate; unpack it, "
                "and name its folder"
            )
        member = Member(entry.header_offset, entry.compress_size, is_deflated, entry.CRC)
        name = entry.filename.replace("\\", "/").removeprefix("./").lstrip("/")
        members[name] = entry.file_size, member
    return members


def refuse_bomb(path: str, size: int, unpacked: int, ratio: int = _BOMB_RATIO) -> None:
    """Refuse a file of `size` bytes that claims to hold far more."""
    if unpacked > max(_BOMB_BYTES, ratio * size):
        raise InputError(
            f"{path} would unpack to {unpacked >> 20:,} MB, over {ratio} times its size, "
            "as no images of the sky do; leave it out, or save it uncompressed"
        )


class MemberStream(RangeStream):
    """A member's unpacked bytes. To go back in a deflated one is to inflate it from its start."""

    def __init__(self, archive: IO[bytes], member: Member, size: int, read_ahead: int) -> None:
        self._archive = archive
        super().__init__("", size, read_ahead)
        archive.seek(member.offset)
        header = archive.read(_LOCAL_HEADER.size)
        if len(header) < _LOCAL_HEADER.size or not header.startswith(b"PK\x03\x04"):
            raise BadZipFile("it is not where its archive's directory says")
        self._start = archive.seek(sum(_LOCAL_HEADER.unpack(header)[1:]), 1)
        entry = ZipInfo()
        entry.compress_type = ZIP_DEFLATED if member.is_deflated else ZIP_STORED
        entry.compress_size, entry.file_size, entry.CRC = member.packed_size, size, member.crc
        self._entry, self._unpacked = entry, ZipExtFile(archive, "r", entry)

    def _fetch_range(self, start: int, end: int) -> bytes:
        length = min(end, self.size) - start
        if self._entry.compress_type == ZIP_DEFLATED:
            self._unpacked.seek(start)
            return self._unpacked.read(length)
        # zipfile would read all that it seeks past. Only a whole member can meet its checksum.
        self._archive.seek(self._start + start)
        is_whole = length == self.size
        return (ZipExtFile(self._archive, "r", self._entry) if is_whole else self._archive).read(
            length
        )

    def close(self) -> None:
        self._archive.close()
        super().close()
