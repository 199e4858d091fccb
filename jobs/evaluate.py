"""spark-submit jobs/evaluate.py ARGUMENTS, with the arguments of `lensspark evaluate`."""

import sys

from lensspark.cli import main

main(["evaluate", *sys.argv[1:]])
