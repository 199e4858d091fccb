"""How to read a source of pixels: the options that `ingest`, `score` and `run` share."""

from collections.abc import Mapping
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, PositiveFloat

from lensspark.imaging.request import ImageRequest
from lensspark.imaging.size import Size
from lensspark.settings import Settings, merge, read_yaml
from lensspark.storage.recipes import Recipes


def _split_names(listed: Any) -> Any:
    names = str(listed).split(",") if isinstance(listed, str | int) else listed
    return names and tuple(str(name).strip() for name in names)


def _split_by_band(values: Any) -> Any:
    if isinstance(values, str) and "=" in values:
        return {pair.partition("=")[0]: pair.partition("=")[2] for pair in _split_names(values)}
    return values


Names = Annotated[tuple[str, ...] | None, BeforeValidator(_split_names)]
ByBand = Annotated[float | dict[str, float], BeforeValidator(_split_by_band)]


AnySize = Annotated[Size | None, BeforeValidator(lambda size: size and Size.parse(size))]


class IngestOptions(Settings):
    """See `lensspark.ingest`. A survey's file gives defaults for these under `ingest:`.

    Attributes:
        cuts: The survey's own selection, as SQL. It applies to tiles, together with `where`.
            Of a list, each applies if the catalogue has its columns.
        tile_names: A pattern for tile files' names, with the groups tile, band and version.
        usual_size: The survey's, for cutting tiles where no `size` is given. It crops no stamp.
        usual_zero_points: The survey's, for files that state none: one, or one for each band.
    """

    size: AnySize = None
    bands: Names = None
    science: str | None = None
    where: str | None = None
    match: Literal["name", "position"] | None = None
    detect: bool = False
    pixel_scale: PositiveFloat | None = None
    zero_point: ByBand | None = None
    id_col: str | None = None
    ra_col: str | None = None
    dec_col: str | None = None
    label_col: str | None = None
    group_col: str | None = None
    image_col: str | None = None
    keep_cols: Names = None
    cuts: str | tuple[str, ...] | None = None
    tile_names: str | None = None
    usual_size: AnySize = None
    usual_zero_points: ByBand | None = None

    _table: str = ""

    @classmethod
    def resolve(cls, options: Mapping[str, Any], table: str = "") -> Self:
        """Options that are not None, over the defaults of their `survey`, for writing `table`."""
        given = {name.lower(): value for name, value in options.items() if value is not None}
        survey = given.pop("survey", None)
        defaults = read_yaml(survey, "surveys").get("ingest", {}) if survey else {}
        if isinstance(defaults, dict) and (defaults | given).get("detect"):
            defaults["cuts"] = "NOT is_star"  # A survey's own name the columns of its catalogue.
        resolved = cls.parse(merge(defaults, given), f"survey {survey}" if survey else "options")
        resolved._table = table
        return resolved

    @property
    def columns(self) -> dict[str, str]:
        """The catalogue columns that were named, by role."""
        roles = ("id", "ra", "dec", "label", "group")
        return {role: name for role in roles if (name := getattr(self, f"{role}_col"))}

    @property
    def request(self) -> ImageRequest:
        return ImageRequest(
            self.bands, self.science, self.pixel_scale, self.zero_point, self.usual_zero_points
        )

    @property
    def recipes(self) -> Recipes:
        others = (self.science, self.pixel_scale, self.image_col, self.usual_zero_points)
        parts = (self.size, self.bands, self.zero_point, *(others if any(others) else ()))
        return Recipes("|".join(map(str, parts)), self._table)

    @property
    def table(self) -> str:
        """The table that is being written."""
        return self._table

    def for_tiles(self) -> Self:
        """These options, with the survey's usual size unless one was given."""
        return self.model_copy(update={"size": self.size or self.usual_size})
