"""spark-submit jobs/ingest.py ARGUMENTS, with the arguments of `lensspark ingest`."""

import sys

from lensspark.cli import main

main(["ingest", *sys.argv[1:]])
