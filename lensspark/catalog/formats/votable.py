"""VOTables, through astropy, which reads each one whole."""

import base64
import io
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import pyarrow as pa

from lensspark.catalog.columns import SEVERAL_TABLES
from lensspark.catalog.formats.arrays import quietly, to_batch
from lensspark.catalog.formats.table import Table, open_unzipped
from lensspark.catalog.roles import Given, count_roles
from lensspark.errors import InputError
from lensspark.files import File

_MAX_BYTES = 500_000_000
_DATA = re.compile(rb"(?s)<DATA>.*?</DATA>")
_INLINE_FITS = re.compile(rb"<FITS[^>]*>\s*<STREAM[^>]*>([^<]*)")


@dataclass(frozen=True)
class VOTableRows:
    """The rows of the file's tables that have these columns."""

    file: File
    names: list[str]

    def read(self, columns: Sequence[int]) -> Iterator[pa.RecordBatch]:
        for table in _tables(_read_xml(self.file), has_rows=True):
            if table.schema.names == self.names:
                yield table.select(columns)


def open_votable(file: File, given: Given) -> Table:
    """The table that is most like a catalogue, with any others that have the same columns."""
    schemas = [table.schema for table in _tables(_read_xml(file), has_rows=False)]
    if not schemas:
        raise InputError(f"{file.path} holds no table; check that its query succeeded")
    most = max(count_roles(schema.names, given) for schema in schemas)
    best, *others = (schema for schema in schemas if count_roles(schema.names, given) == most)
    if any(other.names != best.names for other in others):
        raise InputError(f"{file.path} holds several tables; save the catalogue in its own file")
    schema = best.with_metadata({SEVERAL_TABLES: ""} if others else {})
    return schema, [VOTableRows(file, best.names)]


def _read_xml(file: File) -> bytes:
    with open_unzipped(file) as stream:
        xml = b"" if file.size > _MAX_BYTES else stream.read(_MAX_BYTES + 1)
    if max(file.size, len(xml)) > _MAX_BYTES:
        raise InputError(
            f"{file.path} is over {_MAX_BYTES // 10**6} MB, the limit for a VOTable; save it as "
            "FITS or Parquet"
        )
    _refuse_links(file, xml)
    return xml


def _refuse_links(file: File, xml: bytes) -> None:
    """astropy would fetch rows from wherever a STREAM points."""
    from astropy.utils.xml.iterparser import get_xml_iterator

    if b"href" in xml:
        with get_xml_iterator(io.BytesIO(xml).read) as tags:
            for is_start, tag, attributes, _ in tags:
                if is_start and tag == "STREAM" and "href" in attributes:
                    raise InputError(
                        f"{file.path} has its rows elsewhere, at {attributes['href'][:200]}; "
                        "give that file, or save the VOTable with its rows inline"
                    )


def _tables(xml: bytes, has_rows: bool) -> list[pa.RecordBatch]:
    from astropy.io import votable
    from astropy.table import Table

    tables: list[Any]
    with quietly():
        if streams := _INLINE_FITS.findall(xml):  # the one serialisation that astropy lacks
            tables = [Table.read(io.BytesIO(base64.b64decode(s)), format="fits") for s in streams]
        else:
            source = io.BytesIO(xml if has_rows else _DATA.sub(b"", xml))
            found = votable.parse(source, verify="ignore").iter_tables()
            tables = [table.to_table(use_names_over_ids=True) for table in found if table.fields]
        return [to_batch(table) for table in tables]
