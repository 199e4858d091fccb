"""ConvNeXt-Nano at 224 px on one GPU, from a table to stored scores, with four rotations.

It needs no pyspark: ours is one task's scoring loop, in this process.
"""

from functools import partial

import torch
from torch.utils.data import DataLoader

from benchmarks.cnn_baselines import STAMP, Stamps, loop, stock_network
from benchmarks.inputs import CORES, append_cutouts, best_writing, scratch
from benchmarks.networks import nano, print_agreement
from benchmarks.timing import Ratio, best_of
from lensspark.models.scoring import INPUT, Scorer
from lensspark.models.store import Parcel
from lensspark.storage.reading import Span, read_spans
from lensspark.storage.schemas import SCORES
from lensspark.storage.snapshot import read_snapshot
from lensspark.storage.writing import write_files

COUNT, TURNS, BATCH = 20_000, 4, 256


def measure() -> list[Ratio]:
    if not torch.cuda.is_available():
        print("Not measured: torch finds no GPU.\n")
        return []
    scorer = Scorer(Parcel.of(nano().on(device="gpu")), TURNS)
    model = scorer.parcel.open()
    engine, network = model.engine, stock_network().cuda()
    images = torch.rand(engine.images_at_once, 1, STAMP, STAMP, device=engine.device)
    passes = COUNT * TURNS // len(images)

    @torch.inference_mode()
    def alone():
        [engine.forward(images) for _ in range(passes)][-1].cpu()

    with scratch() as folder:
        files = read_snapshot(str(append_cutouts(folder / "cutouts", COUNT, STAMP))).files

        def score(out):
            out.mkdir()
            write_files(scorer.stream(read_spans(list(map(Span, files)), INPUT)), f"{out}/", SCORES)

        stamps, workers = Stamps([file.path for file in files], BATCH), min(8, CORES)
        loader = DataLoader(
            stamps, None, num_workers=workers, pin_memory=True, persistent_workers=True
        )
        stock = partial(loop, network, loader, TURNS, device=engine.device.type)
        uncompiled = best_writing(folder, score, 2)
        engine.compile((1, STAMP, STAMP))
        ours = best_writing(folder, score)
        plain, mixed = (
            best_writing(folder, partial(stock, autocast=on), 2) for on in (False, True)
        )
    ceiling = best_of(alone, 3) * COUNT * TURNS / (passes * len(images))
    print_agreement(model)
    work = f"{COUNT:,} cutouts to scores"
    return [
        Ratio(work, "A DataLoader loop, float32", ours, plain, 4),
        Ratio(work, "A DataLoader loop, autocast", ours, mixed, 2),
        Ratio(f"{work}, not yet compiled", "A DataLoader loop, autocast", uncompiled, mixed, 2),
        Ratio(work, "Our network alone, on input already there", ours, ceiling, 0.85),
    ]
