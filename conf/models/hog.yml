# HOG and logistic regression (Avestruz et al., arXiv:1704.02322). These are the defaults.
descriptor:
  kind: hog
  orientations: 9
  cell: 8                 # pixels along a cell's side
  block: 2                # cells along a block's side
  norm: L2-Hys            # L1, L1-sqrt, L2 or L2-Hys
  bands: strongest        # each pixel's strongest gradient, or a vector for each band: separate
stretch:                  # none given: arcsinh in noise units, and nothing for 8-bit pictures
size:                     # the central pixels to use; none given: all that the cells tile
max_offset: 1.25          # arcseconds within which an off-centre galaxy is sought
C: 1.0                    # inverse strength of the L2 penalty, as in scikit-learn
class_weight: balanced    # or equal
weights: []               # for each table in order, its objects' weight; none given: 1
repeats: []               # for each table, how often an epoch shows its objects
rotations: 4              # train on four quarter turns of each cutout, or on 1
holdout: 0.2              # the share kept out of training, for the printed metrics
neighbour_radius: 10      # arcseconds within which objects stay on one side of a split
seed: 0                   # chooses the split
max_iterations: 300       # of L-BFGS; a note says when the fit stops here
tolerance: 1.0e-6
grid: {}                  # settings to cross-validate, such as {descriptor.cell: [4, 8], C: [1, 10]}
folds: 5                  # for the grid
