"""The units that a Parquet file states for its columns."""

import io
from typing import Any

import pyarrow as pa

ASTROPY_YAML, _VOPARQUET = b"table_meta_yaml", b"IVOA.VOTable-Parquet.content"


def with_units(schema: pa.Schema) -> pa.Schema:
    """`schema` with a `unit` on each field for which astropy's or the IVOA's metadata has one."""
    metadata, units = schema.metadata or {}, {}
    if header := astropy_header(schema):
        units = {column["name"]: column.get("unit") for column in header["datatype"]}
    elif _VOPARQUET in metadata:
        from astropy.utils.xml.iterparser import get_xml_iterator

        with get_xml_iterator(io.BytesIO(metadata[_VOPARQUET]).read) as tags:
            fields = [data for is_start, tag, data, _ in tags if is_start and tag == "FIELD"]
        units = {field.get("name"): field.get("unit") for field in fields}
    return pa.schema((with_unit(field, units.get(field.name)) for field in schema), metadata)


def astropy_header(schema: pa.Schema) -> dict[str, Any]:
    """What astropy noted of the table that it saved; empty for any other."""
    if not (text := (schema.metadata or {}).get(ASTROPY_YAML)):
        return {}
    from astropy.table.meta import YamlParseError, get_header_from_yaml

    try:
        return dict(get_header_from_yaml(text.decode().splitlines()))
    except YamlParseError:
        raise ValueError("astropy's metadata, which holds the units, is not its YAML") from None


def with_unit(field: pa.Field, unit: object) -> pa.Field:
    return field.with_metadata({**(field.metadata or {}), b"unit": str(unit)}) if unit else field
