"""The stated limits. Each is checked before the work that it guards is started."""

FORMULA_CHARACTERS = 1_000_000
FORMULA_NESTING = 50
FORMULA_TERMS = 50_000
POLYNOMIAL_DEGREE = 25
SPLINE_COLUMNS = 200
JOINT_COLUMNS, BUMPS = 20, 1_000  # of a smooth(a, b, c, …)
HATS = 400  # enough for one on each day of the year

AUTO_TERMS = 800  # with more, `--auto` has no room for curves, and they share one penalty
MOMENT_COLUMNS = 4_000  # the moments of p columns take 16·p² bytes
DESIGN_COLUMNS = 2_000_000  # for the solvers that need no moments
ABSORBED_LEVELS = 2_000_000
LEVEL_PAIRS = 200_000_000  # in which the levels of two absorbed categories meet
ABSORBED_CATEGORIES = 8
DENSE_LEVELS = 2_000  # of all the absorbed categories but the largest, for a direct solve and leverages
RANDOM_GROUPINGS = 50
CROSSED_EFFECTS = 6_000  # of all the random groupings but the largest, unless they are nested
LEVEL_STEPS = 10_000  # of the iteration that takes over from there
LEVEL_CELLS = 4_000_000  # absorbed levels within clusters, kept for the intervals of predictions
MOMENT_CELLS = 100_000_000  # over all groups or folds
WIDE_CELLS = 100_000_000  # rows × columns of a design held in memory
ANSWERS = 20_000  # rows in a table of means, pairs, slopes or scores
QUANTILES = 99  # of one fit
NESTED_CELLS = 200_000  # that a table of means averages over
JOINT_TESTS = 500  # in one family, for Dunnett's method
REFITS = 1_000  # folds that each need a fit of their own

EXACT_QUANTILE_VALUES = 65_536
RANKED_VALUES = 262_144  # distinct predictions, up to which the area under the ROC curve is exact
MODEL_FILE_BYTES = 1 << 30
ROW_BYTES = 1 << 26
JSON_ARRAY_BYTES = 1 << 27  # of its text; the records take about five times as much
