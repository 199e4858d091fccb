"""How to read a source of pixels: the options that `ingest`, `score` and `run` share."""

from collections.abc import Mapping
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator

from lensspark.imaging.size import Size
from lensspark.settings import Settings, merge, read_yaml
from lensspark.storage.recipes import Recipes


def _split_bands(bands: Any) -> Any:
    names = str(bands).split(",") if isinstance(bands, str | int) else bands
    return names and tuple(str(name).strip() for name in names)


class IngestOptions(Settings):
    """See `lensspark.ingest`. A survey's file gives defaults for these under `ingest:`.

    Attributes:
        cuts: The survey's own selection, as SQL. It applies to tiles, together with `where`.
        tile_names: A pattern for tile files' names, with the groups tile, band and version.
    """

    size: Annotated[Size | None, BeforeValidator(lambda size: size and Size.parse(size))] = None
    bands: Annotated[tuple[str, ...] | None, BeforeValidator(_split_bands)] = None
    where: str | None = None
    match: Literal["name", "position"] | None = None
    zero_point: float | None = None
    id_col: str | None = None
    label_col: str | None = None
    group_col: str | None = None
    image_col: str | None = None
    cuts: str | None = None
    tile_names: str | None = None

    _table: str = ""

    @classmethod
    def resolve(cls, options: Mapping[str, Any], table: str = "") -> Self:
        """Options that are not None, over the defaults of their `survey`, for writing `table`."""
        given = {name.lower(): value for name, value in options.items() if value is not None}
        survey = given.pop("survey", None)
        defaults = read_yaml(survey, "surveys").get("ingest", {}) if survey else {}
        resolved = cls.parse(merge(defaults, given), f"survey {survey}" if survey else "options")
        resolved._table = table
        return resolved

    @property
    def columns(self) -> dict[str, str]:
        """The catalogue columns that were named, by role."""
        named = {"id": self.id_col, "label": self.label_col, "group": self.group_col}
        return {role: name for role, name in named.items() if name}

    @property
    def recipes(self) -> Recipes:
        return Recipes(f"{self.size}|{self.bands}|{self.zero_point}", self._table)
