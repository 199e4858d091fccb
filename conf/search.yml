# A standing search: `lensspark run conf/search.yml`. Paths are from the working directory.
images: q1/tiles               # tiles or stamps: files, folders, globs or URLs
catalog: q1/catalogs           # files or a table
ingest:                        # how to read them, as for `lensspark ingest`: size, bands, where, ...
  survey: euclid-q1
cutouts: q1/cutouts            # leave out to score straight from the images
model: models/v1
scores: q1/scores
rotations: 4
ratio: 2200                    # non-lenses per lens, for the metrics of any labelled objects
top: 100                       # the summary says what entered and left this many best scores
summary: q1/summary.json       # required; also the memory of the last run's top, so keep it
# keep_days: 30                # delete the files that the tables replaced over this many days ago
