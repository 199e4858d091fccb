"""spark-submit jobs/run.py ARGUMENTS, with the arguments of `lensspark run`."""

import sys

from lensspark.cli import main

main(["run", *sys.argv[1:]])
