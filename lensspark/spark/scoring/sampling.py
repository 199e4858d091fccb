"""An even sample of the classes in a table of embeddings, of any size."""

from collections import defaultdict
from functools import partial

import pandas as pd
import pyarrow as pa

from lensspark.batches import Batches, Top, is_among
from lensspark.catalog.splits import hash_ids
from lensspark.spark.tables import Table
from lensspark.storage.schemas import EMBEDDINGS, KEY

OF_EACH_CLASS = 400  # as in the Euclid paper's Figure 9

_READ = pa.schema(map(EMBEDDINGS.field, ("id", "source", "label", "model", "embedding")))


def sample_classes(embeddings: Table, model: str) -> pd.DataFrame:
    """For each `source` and `label`, the model's rows whose ids hash lowest."""

    def sample(batches: Batches) -> dict[str, Top]:
        tops: dict[str, Top] = defaultdict(partial(Top, OF_EACH_CLASS))
        for batch in (batch.filter(batch["embedding"].is_valid()) for batch in batches):
            for kind in batch[KEY.name].unique().to_pylist():
                rows = batch.filter(is_among(batch[KEY.name], [kind]))
                tops[kind].add(rows, -hash_ids(rows["id"].to_pylist()).astype(float))
        return tops

    rows = embeddings.stream(_READ).where("model", [model]).keyed(["source", "label"])
    tasks = rows.reduce(sample)
    kinds = sorted(set().union(*tasks))
    samples = [Top.merge([task[kind] for task in tasks], rows.schema) for kind in kinds]
    return pa.concat_tables(samples or [rows.schema.empty_table()]).to_pandas()
