"""spark-submit jobs/study.py ARGUMENTS, with the arguments of `lensspark study`."""

import sys

from lensspark.cli import main

main(["study", *sys.argv[1:]])
