"""From the layers in a survey's files to its tiles: one for each pixel grid, with all its bands."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from scipy.spatial import KDTree

from lensspark.errors import InputError, Unusable
from lensspark.files import File
from lensspark.imaging.bands import band_in_name, band_key, plain_band, stem
from lensspark.imaging.extensions import NotScience
from lensspark.imaging.layers import Layer, read_layers
from lensspark.imaging.planes import listing
from lensspark.imaging.request import ImageRequest
from lensspark.imaging.science import is_science_word, kind_words, own_words, pick_science, words
from lensspark.imaging.tile_bands import choose_layer, describe, rivals_by_band
from lensspark.imaging.tile_grids import copies_of_a_field, group_by_grid
from lensspark.imaging.tiles import Tile

Mapper = Callable[[Callable[[File], Any], Sequence[File]], Any]


@dataclass
class TileSet:
    """The tiles in some files.

    Attributes:
        skipped: Why each file that should have given a tile did not.
        others: Why each of the other files is no science image.
        remarks: What a user should know of the files that did, by the remark.
    """

    tiles: list[Tile] = field(default_factory=list)
    skipped: list[str] = field(default_factory=list)
    others: dict[File, str] = field(default_factory=dict)
    remarks: dict[str, list[str]] = field(default_factory=lambda: defaultdict(list))

    def add(self, grid: "_Grid") -> None:
        self.tiles.append(grid.tile())
        for layer in grid.chosen.values():
            if layer.remark:
                self.remarks[layer.remark].append(layer.name)


def find_tiles(files: Sequence[File], request: ImageRequest, mapper: Mapper = map) -> TileSet:
    """Read the headers of `files`, by `mapper`, and stack the bands of each pixel grid.

    Raises:
        InputError: If the science image of a grid is in doubt, or tiles differ in their bands.
    """
    found, layers, damaged = TileSet(), [], []
    for file, read in zip(files, mapper(partial(_read, request=request), files), strict=True):
        if isinstance(read, NotScience):
            found.others[file] = read.detail
        elif isinstance(read, Unusable):
            found.skipped.append(read.detail)
            damaged.append(file)
        else:
            layers += read
    grids = [_Grid(each, request) for each in group_by_grid(layers)]
    doubts = _Doubts(grids, damaged)
    doubted = {grid: doubts.about(grid) for grid in grids if not grid.missing}
    sound = [grid for grid, doubt in doubted.items() if not doubt]
    if not request.bands:
        _check_same_bands(sound)
    for grid in _without_copies(sound, request):
        found.add(grid)
    found.skipped += filter(None, doubted.values())
    found.skipped += _lacking_bands([grid for grid in grids if grid.missing], sound)
    offered = {layer.plane.file for grid in sound for layer in grid.layers}
    losers = offered.difference(*(tile.files for tile in found.tiles))
    found.others |= {file: f"{file.path} is not the science image" for file in sorted(losers)}
    return found


def _read(file: File, request: ImageRequest) -> list[Layer] | Unusable:
    try:
        return read_layers(file, request)
    except Unusable as fault:
        return fault


class _Grid:
    """The layers on one pixel grid, and the one that is `chosen` for each band."""

    def __init__(self, layers: list[Layer], request: ImageRequest) -> None:
        self.layers, self._request = layers, request
        self.rivals = rivals_by_band(layers, request.bands)
        self.chosen = {band: choose_layer(each, request) for band, each in self.rivals.items()}
        offered = {layer.asked for layer in layers}
        self.missing = [band for band in request.bands or () if band not in offered]

    def tile(self) -> Tile:
        layers, bands = list[Layer](), list[str | None]()
        for band, layer in self.chosen.items():
            planes = self._planes_with(layer)
            is_named = layer.asked or len(self.chosen) > 1
            layers += planes
            bands += [band if is_named and not str(band).isdigit() else layer.band] * len(planes)
        return Tile.stack(layers, bands, self._request)

    def _planes_with(self, layer: Layer) -> list[Layer]:
        """A cube that names no bands is chosen by its first plane, and taken whole."""
        if layer.band or layer.asked:
            return [layer]
        hdu = layer.plane.file, layer.plane.hdu
        return [each for each in self.layers if (each.plane.file, each.plane.hdu) == hdu]


class _Doubts:
    """Where the science image is missing or damaged, what lay beside it must not stand in."""

    def __init__(self, grids: Sequence[_Grid], damaged: Sequence[File]) -> None:
        self._damaged: dict[object, list[File]] = defaultdict(list)
        for file in damaged:
            self._damaged[_serial(file)].append(file)
        won, self._lost = set[str](), set[str]()
        for grid in grids:
            for band, rivals in grid.rivals.items():
                for layer, own in zip(rivals, own_words(describe(rivals)), strict=True):
                    (won if layer is grid.chosen[band] else self._lost).update(kind_words(own))
        self._lost -= won

    def about(self, grid: _Grid) -> str | None:
        for band, layer in grid.chosen.items():
            file = layer.plane.file
            name = words(stem(file))
            is_unopposed = len(grid.rivals[band]) == 1 and not any(map(is_science_word, name))
            if is_unopposed and (lost := self._lost.intersection(name)):
                return (
                    f"{file.path} has no science image beside it, as other tiles' "
                    f"{min(lost).lower()} files have"
                )
            for other in self._damaged.get(_serial(file), ()):
                if pick_science([stem(file), stem(other)]) == [1]:
                    return f"{file.path} is not the science image, which is {other.name}"
        return None


def _serial(file: File) -> object:
    """What the files of one tile and band share, as a rule: their folder and numbers."""
    own = words(stem(file))
    return file.path.removesuffix(file.name), band_in_name(file), *sorted({*own} - kind_words(own))


def _without_copies(grids: Sequence[_Grid], request: ImageRequest) -> list[_Grid]:
    """A coarse map of the background, or a second drizzling, is a rival too."""
    firsts = [next(iter(grid.chosen.values())) for grid in grids]
    losers: set[int] = set()
    for places in copies_of_a_field(firsts):
        winner = choose_layer([firsts[place] for place in places], request)
        losers.update(place for place in places if firsts[place] is not winner)
    return [grid for place, grid in enumerate(grids) if place not in losers]


def _check_same_bands(grids: Sequence[_Grid]) -> None:
    """Otherwise one object would be cut in g and its neighbour in i."""
    named = [grid for grid in grids if None not in grid.chosen]
    if len(named) < len(grids):  # Then a letter in a file's name is too little to go by.
        named = [grid for grid in named if all(each.band for each in grid.chosen.values())]
    sets = {tuple(_plain(band) for band in grid.chosen): grid for grid in reversed(named)}
    if len(sets) < 2:
        return
    (first, one), (second, other) = sorted(sets.items())[:2]
    shared = [band for band in first if all(band in each for each in sets)]
    choices = [shared] if shared else sorted(sets)
    raise InputError(
        f"the tiles differ in their bands: {one.layers[0].name} has {', '.join(first)}, and "
        f"{other.layers[0].name} has {', '.join(second)}; give "
        + " or ".join(f"--bands {','.join(each)}" for each in choices[:4])
    )


def _plain(band: str | None) -> str:
    plain = plain_band(band or "") or band_key(band or "")
    return plain.lower() if len(plain) == 1 and plain in "UGRIZ" else plain


def _lacking_bands(lacking: Sequence[_Grid], whole: Sequence[_Grid]) -> Iterator[str]:
    """Why each of these grids is no tile, unless it only has other bands of a tile's sky."""
    if not lacking:
        return
    grids = [*lacking, *whole]
    tree = KDTree([grid.layers[0].footprint.centre for grid in grids])
    for grid in lacking:
        first, band = grid.layers[0], grid.missing[0]
        near = tree.query_ball_point(first.footprint.centre, first.footprint.radius / 2)
        elsewhere = [grids[n].chosen[band] for n in sorted(near) if band in grids[n].chosen]
        if not grid.chosen and elsewhere:
            continue
        if elsewhere:
            yield (
                f"{first.name} is not on the pixel grid of band {band} in {elsewhere[0].name}; "
                "resample one of them, or choose bands of one grid with --bands"
            )
        else:
            offered = listing(
                layer.band or band_in_name(layer.plane.file) or "" for layer in grid.layers
            )
            yield (
                f"{first.name} has no band {', '.join(grid.missing)}, nor has any file on its "
                f"pixel grid; add it, or choose --bands from {offered}"
            )
