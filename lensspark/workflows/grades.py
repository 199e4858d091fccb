"""`grades`: from grade files to a label table, and its consensus."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from os import PathLike

import pyarrow as pa
import pyarrow.compute as pc

from lensspark.batches import count_values
from lensspark.catalog.consensus import CONSENSUS, Chosen, form_consensus
from lensspark.catalog.grades.votes import Reading, Vote
from lensspark.catalog.grades.words import read_grade, read_reason, write_time
from lensspark.catalog.writing import check_suffix, write_rows
from lensspark.console import note
from lensspark.errors import Status
from lensspark.saving import output_path, refuse_overwriting
from lensspark.spark.catalogs import Sources, as_list
from lensspark.spark.failures import plain_errors
from lensspark.spark.inspection.labels import read_votes
from lensspark.spark.inspection.voting import Ballots, collect_ballots
from lensspark.spark.outputs.opening import open_output
from lensspark.spark.outputs.pending import update_rows
from lensspark.spark.stream import Stream
from lensspark.spark.tables import Table, open_table
from lensspark.storage.pending import Rule
from lensspark.storage.schemas import FORMAT_VERSION, LABELS
from lensspark.storage.tally import Changes
from lensspark.workflows.summary import returning_table


@dataclass(frozen=True)
class Import:
    """What one import did, and the `consensus` of the whole table after it."""

    out: str
    added: int
    known: int
    ungraded: int
    consensus: pa.Table
    changes: Changes
    stored: Table | None = None

    def __str__(self) -> str:
        labels, chosen = (self.consensus[name].to_pylist() for name in ("label", "chosen"))
        grades = Counter(self.consensus["grade"].drop_null().to_pylist())
        fair = Counter(zip(labels, chosen, strict=True))[0, Chosen.RANDOM]
        frozen = pc.sum(self.consensus["frozen"]).as_py() or 0
        lines = [
            f"Imported {self.added:,} votes into {self.out}",
            self.known and f"  {self.known:,} more were there already",
            self.ungraded and f"  {self.ungraded:,} rows were ungraded",
            f"  Rows: {self.changes}",
            f"It holds {grades.total():,} graded objects",
            f"  {grades['A'] + grades['B']:,} lenses ({grades['A']:,} A, {grades['B']:,} B)",
            f"  {grades['C']:,} of grade C, in neither class",
            f"  {grades['X']:,} non-lenses, of which {fair:,} were chosen at random",
            frozen and f"{frozen:,} objects are frozen for testing",
        ]
        return "\n".join(line for line in lines if isinstance(line, str))


@plain_errors()
def run_grades(
    files: Sources = (),
    *,
    out: str | PathLike[str],
    consensus: str | PathLike[str] | None = None,
    freeze: bool = False,
    freeze_control: bool = False,
    grader: str | None = None,
    grade: str | None = None,
    chosen: str = "unknown",
    catalog: Sources | None = None,
    task: str | None = None,
    id_col: str | None = None,
    ra_col: str | None = None,
    dec_col: str | None = None,
    grade_col: str | None = None,
    label_col: str | None = None,
    format: str | None = None,
) -> Import:
    """Add the votes that `out` does not hold yet. One bad row stops all of them.

    Args:
        files: The grading page's CSVs, Zooniverse exports, or lists of ids or positions with
            grades: files, folders, globs, tables or DataFrames.
        out: The label table.
        consensus: A .csv, .fits or .parquet file to write with one row for each object.
        freeze: Keep every object in `files`, graded or not, out of training for good.
        freeze_control: The same for only those that were chosen at random.
        grader: Whose votes these are, where the file does not say.
        grade: A, B, C or X for every row of a list that has no grades.
        chosen: "model", "random" or "unknown": how the objects were chosen, where the file does
            not say. Only random non-lenses are added to a test set.
        catalog: Where to look up the positions of objects that have only an id.
        task: The Zooniverse task that asks for lenses, such as "T1". By default, the first.
        id_col, ra_col, dec_col, grade_col, label_col: The columns, where their names are unusual.
            Numbers run from 0 (X) to 3 (A) in `grade_col`, and are 1 or 0 in `label_col`.
        format: "delta" (the default) or "parquet".
    """
    listing = None if consensus is None else output_path(consensus)
    if listing:
        check_suffix(listing)
    place = {"id": id_col, "ra": ra_col, "dec": dec_col}
    reading = Reading(
        grader=grader and grader.strip(),
        grade=grade and read_grade(grade),
        chosen=read_reason(chosen) or Chosen.UNKNOWN,
        freeze=freeze,
        freeze_control=freeze_control,
        task=task,
        columns={**place, "grade": grade_col, "label": label_col},
    )
    ballots = collect_ballots(as_list(files), reading, catalog)
    if listing:
        refuse_overwriting(
            listing,
            [*ballots.origins, out, *as_list(() if catalog is None else catalog)],
            "--consensus",
        )
    if ballots.origins:
        votes, added, changes = _store(ballots, out, format, as_list(files))
    else:
        votes, added, changes = read_votes(open_table(out)), 0, Changes()
    agreed, _ = form_consensus(votes)
    if listing:
        write_rows(agreed.to_batches(), CONSENSUS, listing)
    return Import(str(out), added, ballots.cast - added, ballots.ungraded, agreed, changes)


grades = returning_table(run_grades)


def _store(
    ballots: Ballots, out: str | PathLike[str], format: str | None, inputs: Sequence[object]
) -> tuple[pa.Table, int, Changes]:
    """All the table's rows, how many votes among them are new, and the rows added."""
    now = write_time(datetime.now(UTC))
    common = {"imported_at": now, "status": Status.OK.value, "format_version": FORMAT_VERSION}
    listed = [v._asdict() | {"file": f, "line": n} | common for v, (f, n) in ballots.votes.items()]
    with open_output(out, LABELS, format, inputs, key=Vote._fields) as output:
        before = read_votes(output.stored) if output.stored else LABELS.empty_table()
        _note_replaced(ballots, before)
        update_rows(output, Stream.of(pa.Table.from_pylist(listed, LABELS)), Rule())
    votes = read_votes(output.stored) if output.stored else before
    added = count_values(votes, "frozen") - count_values(before, "frozen")
    return votes, added[False], output.changes


def _note_replaced(ballots: Ballots, stored: pa.Table) -> None:
    """With no time, a return to an old grade looks like an old file, which must change nothing."""
    columns = (stored[name].to_pylist() for name in Vote._fields)
    known = dict(zip(map(Vote, *columns), stored["imported_at"].to_pylist(), strict=True))
    latest = {vote[:4]: known[vote] for vote in sorted(known, key=known.__getitem__)}
    for vote, (file, line) in ballots.votes.items():
        if vote.grade and not vote.graded_at and vote in known and known[vote] < latest[vote[:4]]:
            note(
                f"{file}, line {line}: {vote.grader} has regraded {vote.id!r} since this vote was "
                "first imported. To go back to it, give its time in a column `graded_at`"
            )
            return
