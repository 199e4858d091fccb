"""spark-submit jobs/score.py ARGUMENTS, with the arguments of `lensspark score`."""

import sys

from lensspark.cli import main

main(["score", *sys.argv[1:]])
