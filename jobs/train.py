"""spark-submit jobs/train.py ARGUMENTS, with the arguments of `lensspark train`."""

import sys

from lensspark.cli import main

main(["train", *sys.argv[1:]])
