"""Draw mocks.png, the sheet of mocks in the manual: python docs/images/mocks.py"""

from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from lensspark.sim.hosts import measure_noise
from lensspark.sim.mocks import draw_mocks
from lensspark.sim.survey import MockSurvey

SURVEYS = ("hst", "hst-no-lens-light", "lsst10", "lsst-best", "euclid-vis", "kids")
LENSES, NON_LENSES = range(1, 11, 2), range(0, 200, 2)
LOOK_ALIKES = ("elliptical", "spiral", "ring", "merger", "edge_on")
SIDE, GAP = 112, 2


def picture(image):
    stretched = np.arcsinh(image / (3 * measure_noise(image, 0)))
    levels = np.clip((stretched + 0.7) / (max(stretched.max(), 3) + 0.7), 0, 1)
    grey = Image.fromarray((255 * levels).astype(np.uint8))
    return grey.resize((SIDE, SIDE), Image.BOX)


def chosen_indices(survey):
    """Five lenses, then one of each kind of non-lens where the survey has them all."""
    if not survey.non_lenses.spiral:
        return [*LENSES, *NON_LENSES[:5]]
    _, truth = draw_mocks(survey, 1, NON_LENSES)
    kinds = np.where(truth["galaxy_magnitude"] < 20, truth["kind"], "").tolist()
    return [*LENSES, *(NON_LENSES[kinds.index(kind)] for kind in LOOK_ALIKES)]


if __name__ == "__main__":
    step = SIDE + GAP
    sheet = Image.new("L", (10 * step - GAP, len(SURVEYS) * step - GAP), 255)
    pen, font = ImageDraw.Draw(sheet), ImageFont.load_default(12)
    for row, name in enumerate(SURVEYS):
        survey = MockSurvey.load(name)
        cutouts, truth = draw_mocks(survey, 1, chosen_indices(survey))
        for column, (image, kind) in enumerate(zip(cutouts.pixels, truth["kind"], strict=True)):
            sheet.paste(picture(image[0]), (column * step, row * step))
            pen.text((column * step + 3, row * step + SIDE - 16), kind, 255, font)
        pen.text((3, row * step + 2), name, 255, font)
    sheet.point(lambda level: level | 3).save(Path(__file__).with_suffix(".png"), optimize=True)
