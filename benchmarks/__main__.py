"""Run the benchmarks that are named, or all: `./build.sh bench scoring tiles`."""

import os
import sys
from importlib import import_module

from benchmarks.timing import print_table

# `buckets` is first, since it must start Spark itself.
NAMES = ["buckets"]
NAMES += ["hog", "scoring", "metrics", "tiles", "rescoring", "scaling", "simulation", "training"]
NAMES += ["cnn", "cascade", "gpu", "report", "matching", "verbs"]
NAMES += ["stamps", "detection", "hats"]

if __name__ == "__main__":
    os.environ["OMP_NUM_THREADS"] = "1"  # for pools of processes, as Spark sets it for its own
    if unknown := set(sys.argv[1:]) - set(NAMES):
        sys.exit(f"no benchmark {min(unknown)}; choose from {', '.join(NAMES)}")
    for name in sys.argv[1:] or NAMES:
        print(f"\n## {name}\n", flush=True)
        print_table(import_module(f"benchmarks.{name}").measure())
