"""spark-submit jobs/export.py ARGUMENTS, with the arguments of `lensspark export`."""

import sys

from lensspark.cli import main

main(["export", *sys.argv[1:]])
