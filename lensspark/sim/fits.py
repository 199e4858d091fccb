"""The images in a FITS file that a survey's settings name."""

from io import BytesIO

import numpy as np
from numpy.typing import NDArray

from lensspark.errors import InputError
from lensspark.stores import any_path


def read_images(path: str, extension: str | int | None = None) -> dict[int, NDArray[np.float64]]:
    """The two-dimensional images by HDU number: all of them, or the one in `extension`."""
    from astropy.io import fits  # Slow to import, so only when needed.
    from astropy.utils.data import get_readable_fileobj

    try:
        content = BytesIO(any_path(path).read_bytes())
    except FileNotFoundError:
        raise InputError(
            f"{path}: no such file; on a cluster, keep it in a bucket or a shared folder"
        ) from None
    try:
        with get_readable_fileobj(content, "binary") as unzipped, fits.open(unzipped) as hdus:
            numbers = range(len(hdus)) if extension is None else [hdus.index_of(extension)]
            images = {
                number: np.array(hdus[number].data, np.float64)
                for number in numbers
                if hdus[number].is_image and len(hdus[number].shape) == 2
            }
    except (KeyError, IndexError):
        raise InputError(f"{path} has no extension {extension!r}; check its name") from None
    except (OSError, TypeError, ValueError) as error:
        raise InputError(f"{path} cannot be read as FITS: {error}") from None
    if not images:
        place = path if extension is None else f"{path}[{extension}]"
        raise InputError(f"{place} holds no two-dimensional image; name one that does")
    return images
