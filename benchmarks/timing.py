"""Timing work, and reporting it as ratios to a baseline."""

import io
import time
from collections.abc import Callable, Iterable
from contextlib import redirect_stdout
from dataclasses import dataclass


@dataclass(frozen=True)
class Ratio:
    """The time that `work` takes here and in the baseline `beside`, and the speed-up aimed for."""

    work: str
    beside: str
    ours_seconds: float
    theirs_seconds: float
    target: float

    @property
    def speedup(self) -> float:
        return self.theirs_seconds / self.ours_seconds


def best_of(work: Callable[[], object], repeats: int = 5) -> float:
    """The shortest wall time of `repeats` calls, in seconds. Noise only ever adds time."""
    seconds = []
    for _ in range(repeats):
        start = time.perf_counter()
        with redirect_stdout(io.StringIO()):
            work()
        seconds.append(time.perf_counter() - start)
    return min(seconds)


def print_table(ratios: Iterable[Ratio]) -> None:
    """Print `ratios` as a Markdown table."""
    print("| Work | Beside | lensspark | Baseline | Speed-up | Target | Met |")
    print("|---|---|---|---|---|---|---|")
    for ratio in ratios:
        print(
            f"| {ratio.work} | {ratio.beside} | {_duration(ratio.ours_seconds)} "
            f"| {_duration(ratio.theirs_seconds)} | {_three_figures(ratio.speedup)}× "
            f"| {_three_figures(ratio.target)}× | {'yes' if ratio.speedup >= ratio.target else 'no'} |"
        )


def _duration(seconds: float) -> str:
    scale, unit = (1, "s") if seconds >= 1 else (1e3, "ms") if seconds >= 1e-3 else (1e6, "µs")
    return f"{_three_figures(seconds * scale)} {unit}"


def _three_figures(value: float) -> str:
    return f"{float(f'{value:.3g}'):g}"
