"""spark-submit jobs/simulate.py ARGUMENTS, with the arguments of `lensspark simulate`."""

import sys

from lensspark.cli import main

main(["simulate", *sys.argv[1:]])
