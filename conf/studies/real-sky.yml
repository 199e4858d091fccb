# Three descriptors on real images, by grouped five-fold cross-validation.
# `data` holds kids/tiles, legacy/images and cfhtls/images, each beside a catalog.csv.
data: ../shared/data
tables:
  kids:
    ingest: {source: "{data}/kids/tiles", catalog: "{data}/kids/catalog.csv", size: 41, group_col: field}
  legacy:
    ingest: {source: "{data}/legacy/images", catalog: "{data}/legacy/catalog.csv"}
  cfhtls:
    ingest: {source: "{data}/cfhtls/images", catalog: "{data}/cfhtls/catalog.csv", group_col: field}
  mocks:
    simulate: {survey: kids, count: 10000}
  # Real non-lenses, each as it is and with arcs painted on. Nothing but the arc tells them apart.
  painted:
    simulate: {survey: kids, count: 2000, onto: kids}
each: {folds: 5}
variants:
  kids hog: {model: hog, train: [kids], test: kids}
  kids polar-hog: {model: polar-hog, train: [kids], test: kids}
  kids radial-profile: {model: radial-profile, train: [kids], test: kids}
  legacy hog: {model: hog, train: [legacy], test: legacy}
  legacy polar-hog: {model: polar-hog, train: [legacy], test: legacy}
  legacy radial-profile: {model: radial-profile, train: [legacy], test: legacy}
  cfhtls hog: {model: hog, train: [cfhtls], test: cfhtls}
  cfhtls polar-hog: {model: polar-hog, train: [cfhtls], test: cfhtls}
  cfhtls radial-profile: {model: radial-profile, train: [cfhtls], test: cfhtls}
  mocks to kids hog: {model: hog, train: [mocks], test: kids, folds: 1}
  mocks to kids polar-hog: {model: polar-hog, train: [mocks], test: kids, folds: 1}
  mocks to kids radial-profile: {model: radial-profile, train: [mocks], test: kids, folds: 1}
  painted hog: {model: hog, train: [painted], test: painted}
  painted polar-hog: {model: polar-hog, train: [painted], test: painted}
  painted radial-profile: {model: radial-profile, train: [painted], test: painted}
plots:
  kids: {kind: roc, variants: [kids hog, kids polar-hog, kids radial-profile, mocks to kids polar-hog]}
  painted: {kind: roc, variants: [painted hog, painted polar-hog, painted radial-profile]}
