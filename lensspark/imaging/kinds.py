"""The kinds of file that hold images: those that are read, and the names of those that are not."""

from collections import Counter
from collections.abc import Sequence

from lensspark.errors import InputError
from lensspark.files import File
from lensspark.imaging.reading import reading

HDF5_SUFFIXES = (".h5", ".hdf5", ".hdf", ".he5")
PICTURE_SUFFIXES = (".png", ".jpg", ".jpeg")
PARQUET_SUFFIXES = (".parquet", ".pq")
CONTAINER_SUFFIXES = (*HDF5_SUFFIXES, ".npz")

_READ = "FITS, PNG, JPEG, .npy, .npz, HDF5 (.h5), Parquet, Delta and zip"
_CONVERT = "save the images as one of those"
_UNPACK = "unpack it, and name its folder"
_UNREAD = [
    ("a TIFF image", ".tif .tiff", _CONVERT),
    ("an ASDF file", ".asdf", _CONVERT),
    ("a picture", ".gif .bmp .webp .jp2 .pgm .ppm .exr .xisf", _CONVERT),
    ("a tar archive", ".tar .tar.gz .tgz .tar.bz2 .tar.xz .tar.zst", _UNPACK),
    ("an archive", ".7z .rar .xz .zst .npy.gz .h5.gz .hdf5.gz", _UNPACK),
    ("a pickle, which could run code", ".pkl .pickle .pkl.gz .joblib", _CONVERT),
    ("a PyTorch file", ".pt .pth .ckpt", _CONVERT),
    ("a file of tensors", ".safetensors .tfrecord .tfrecords .tfrec", _CONVERT),
    ("an Arrow file", ".arrow .feather", _CONVERT),
    ("a MATLAB file", ".mat", _CONVERT),
    ("a netCDF file", ".nc", _CONVERT),
    ("a catalogue", ".csv .tsv .ecsv .vot .csv.gz", "give it as --catalog, beside the images"),
]
_FITS_STARTS = (b"SIMPLE", b"\x1f\x8b", b"BZh")  # plain, gzip and bzip2


def check_is_fits(file: File) -> None:
    """Refuse a file with none of the usual suffixes, unless it starts as FITS does."""
    if _kind(file) is None:
        with reading(file), file.open(0) as stream:
            if stream.read(6).startswith(_FITS_STARTS):
                return
    raise unread_kind([file])


def unread_kind(files: Sequence[File]) -> InputError:
    """The refusal of `files`, none of which is of a kind that is read. It names the commonest."""
    kinds = [_kind(file) for file in files]
    counts = Counter(filter(None, kinds))
    # A catalogue is only ever beside the images that were meant.
    commonest = max(counts, key=lambda kind: (kind != _UNREAD[-1], counts[kind]), default=None)
    name, _, remedy = commonest or ("a kind of file", "", _CONVERT)
    return InputError(
        f"{files[kinds.index(commonest)].path} is {name}, and lensspark does not read images from "
        f"that; it reads {_READ}; {remedy}"
    )


def _kind(file: File) -> tuple[str, str, str] | None:
    name = file.name.lower()
    return next((kind for kind in _UNREAD if name.endswith(tuple(kind[1].split()))), None)
