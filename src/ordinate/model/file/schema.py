"""The model file, field by field. A released format is never changed: a new one gets a migration."""

from typing import Annotated, Literal

from msgspec import Meta, Struct

FORMAT = "ordinate-model"
VERSION = 3

Numbers = list[float]
Matrix = list[Numbers] | str  # see matrices.py
Count = Annotated[int, Meta(ge=0, lt=2**62)]
Period = Annotated[int, Meta(gt=-(2**62), lt=2**62)]
Size = Annotated[float, Meta(ge=0)]
Exponent = Annotated[int, Meta(ge=-(1 << 20), le=4096)]


class Bordered(Struct):
    """A factor whose columns from `start` up to `stop` are those of a large category."""

    start: Count
    stop: Count
    first: Matrix
    last: Matrix
    diagonal: Matrix
    links: Matrix


class PriorRoots(Struct):
    blocks: Annotated[list[tuple[Count, Count, bool]], Meta(min_length=1)]  # start, size, whether diagonal
    values: Matrix


class Padding(Struct):
    width: Annotated[int, Meta(ge=1, le=1000)]
    decimals: Annotated[int, Meta(ge=0, le=1000)]
    is_mixed: bool
    lone: tuple[str, ...]


class Trend(Struct):
    end: float
    share: Annotated[float, Meta(ge=0, le=1)]
    window: Annotated[float, Meta(gt=0, le=1)]
    reach: Annotated[float, Meta(gt=0)]


class Step(Struct):
    unit: Literal["number", "twelfth", "packed month", "instant", "clock", "day", "business day", "month"]
    size: Annotated[int, Meta(ge=1, lt=2**62)]
    origin: Count
    phase: Count
    zone: str | None


class Timeline(Struct):
    time: str
    series: str | None
    lags: tuple[str, ...]
    step: Step | None
    n_series: Count
    repeats: bool
    spans: list[tuple[str, Period, Period]] | None


class Design(Struct):
    formula: str
    terms: list[list[str]]
    intercept: bool
    offsets: list[str]
    absorbed: list[list[str]]
    weights: str | None
    weighting: Literal["none", "precision", "frequency", "sampling"]
    kinds: dict[str, Literal["number", "boolean", "date", "text"]]
    orders: dict[str, list[str]]
    state: dict[str, Numbers]
    fills: dict[str, float] | None
    constants: list[str]
    zones: dict[str, str]
    own_clocks: list[str]
    paddings: dict[str, Padding]
    singles: list[str]
    packed_dates: list[str]
    pools: bool
    endogenous: Count
    instruments: Count
    all_hats: bool
    shrinks_trends: bool
    extends_curves: bool
    reads_as_format_2: bool
    target: str | None
    events: dict[str, tuple[str, str]] = {}
    slopes: list[list[list[str]]] = []  # the terms of each of `absorbed`, if any has slopes
    blocks: list[list[tuple[bool, list[Count]]]] = []  # of each, if they are random: an intercept, and slopes
    label_columns: list[str] = []  # computed for `by` or `cluster`, each named by its notation
    trends: list[tuple[str, Trend]] = []  # the time of the rows comes first
    timeline: Timeline | None = None


class Penalty(Struct):
    kind: Literal["Ridge", "Lasso", "Bayes", "MinNorm"]
    options: dict[str, bool | int | float | str | Numbers]


class Offers(Struct):
    tests: bool
    shrinks: bool
    free_tests: bool
    robust_errors: bool
    path: Literal["ridge", "lasso"] | None
    no_moments: str | None
    lost_errors: bool = False


class Gaussian(Struct, tag_field="kind"):
    pass


class Mixed(Struct, tag_field="kind"):
    pass


class Varying(Struct, tag_field="kind"):
    r_squared: float
    within_r_squared: float
    noise_df: Size
    sigmas: tuple[Size, Size]
    iterations: Count


class VaryingMixed(Varying):
    pass


class Instrumented(Struct, tag_field="kind"):
    instruments: Count
    first_stages: tuple[tuple[str, tuple[float, float]], ...]
    weakest: float | None
    wu_hausman: tuple[float, float] | None
    sargan: tuple[float, float] | None
    anderson_rubin: tuple[float | None, float | None]
    is_hansen: bool


class Huber(Struct, tag_field="kind"):
    threshold: Annotated[float, Meta(gt=0)]
    scale: Size
    iterations: Count
    alpha: Size | None


class Quantile(Struct, tag_field="kind"):
    q: Annotated[float, Meta(gt=0, lt=1)]
    pinball_loss: float
    share_below: float
    share_on: float | None
    window_low: float | None
    window_high: float | None
    iterations: Count
    alpha: Size | None


class Family(Struct, tag_field="kind"):
    deviance: Size
    null_deviance: Size
    null_model: tuple[Size, Size, Size]
    log_lik: float | None
    dispersion: Size | None
    mean_information: Size
    iterations: Count
    separated: Size
    separated_levels: tuple[tuple[str, str, float], ...]
    drift: Size
    is_mixed: bool
    takes_dispersion_as_one: bool
    scatter: Annotated[
        tuple[tuple[int, Annotated[tuple[float, ...], Meta(min_length=8, max_length=8)]], ...],
        Meta(min_length=1),
    ]


class Poisson(Family):
    pass


class Gamma(Family):
    pass


class Binomial(Family):
    pass


Likelihood = (
    Gaussian | Mixed | Varying | VaryingMixed | Instrumented | Huber | Quantile | Poisson | Gamma | Binomial
)
"""Each has the name and the fields of a likelihood."""


class Descent(Struct):
    unit: Literal["step", "epoch"]
    count: Count
    learning_rate: float
    momentum: float
    distance: Size | None


class Trace(Struct):
    measures: dict[str, list[float | None]]
    estimates: list[Numbers] | None


class ClusterDf(Struct):
    shape: tuple[int, int]  # the clusters, and the rows of each one's ties
    own: Matrix
    ties: Matrix
    serves_predictions: bool = False  # format 2 lacks it


class Sandwich(Struct):
    kind: Literal["classical", "HC0", "HC1", "HC2", "HC3", "HAC"]
    clusters: tuple[str, ...]
    lags: Count | None


class Unmeasured(Struct):
    count: Count
    directions: Matrix
    cause: str


class Arrow(Struct):
    """A meat beside a large category, in the axes that the factor gives."""

    diagonal: Matrix
    border: Matrix
    corner: Matrix
    shear: Matrix
    n_ties: Count
    ties: Matrix


class Robust(Struct):
    sandwich: Sandwich | None
    label: str
    df: Size
    std_errors: list[float | None]
    f_statistic: float | None
    meat: Matrix | Arrow | None
    levels: list[Numbers | None] | None
    cluster_df: ClusterDf | None
    f_df: Size | None
    unmeasured: Unmeasured | None


class Absorbed(Struct):
    levels: list[list[str]]
    effects: Numbers
    total_norm: Size
    rank: Count
    drift: Numbers | None
    slope_keys: list[list[list[int | str]]] = []  # for each grouping, if any has slopes
    low_effects: Numbers = []  # these are for absorbed slopes
    relations: list[tuple[list[Count], Matrix]] = []


class TermSizes(Struct):
    means: Numbers
    deviations: Numbers
    importance: list[float | None]
    level_means: Numbers
    level_importance: list[Size]
    fixed_spread: Size | None = None


class Spread(Struct):
    term: Count | None
    variance: Size
    total: Size
    df: Size


class Covariance(Struct):
    grouping: Count
    axes: list[Numbers]
    variances: Annotated[list[Annotated[float, Meta(gt=0)]], Meta(min_length=1)]
    rank: Count
    df: Size


class Shrinkage(Struct):
    df: list[Size | None]
    spreads: list[Size | None]
    pooling: Size
    level_df: Size
    scales: list[Size] | None
    tests: list[tuple[Count, Count, bool]]  # a smooth's term, its test's rank, and whether it has a free line
    estimated_spreads: tuple[Spread, ...] = ()
    covariances: tuple[Covariance, ...] = ()


class Doubt(Struct):
    width: Count
    matrix: Matrix


class OddRows(Struct):
    draws: Matrix
    centre: Numbers


class Calibration(Struct):
    knots: Numbers
    scales: Numbers
    scores: Numbers
    count: Count


class JointFit(Struct):
    kurtosis: Size
    factor_columns: list[Count]
    factor: Matrix | Bordered
    spare: Numbers
    mean_spare: Annotated[float, Meta(gt=0)]


class Form(Struct):
    is_floored: bool
    is_whole: bool
    power: Annotated[float, Meta(ge=0, le=1)]
    least_mean: Size


class Shape(Struct):
    form: Form
    knots: Numbers
    shifts: Numbers
    stretches: Numbers
    zeros: Numbers | None
    skew: float
    tail: Size


class Learned(Struct):
    shape: Shape
    has_leverages: bool
    contrast: str


class Noise(Struct):
    design: Design
    joint: JointFit | None
    learned: Learned | None
    levels: dict[str, list[str]]
    all_levels: bool
    columns: list[str]
    estimates: Numbers
    errors: list[Size | None]
    df: Size
    unit: Annotated[float, Meta(gt=0)]
    ranges: dict[str, tuple[float, float]]


class Memory(Struct):
    rows: Annotated[float, Meta(gt=0)]
    discount: Size
    owed: Annotated[float, Meta(gt=0, le=1)]


class Latest(Struct):
    column: str
    after: str
    span: Size


class HeldOut(Struct):
    rmse: Size
    mae: Size
    baseline_rmse: Size
    baseline_mae: Size
    rows: Size
    training_rows: Size
    fits: Count = 1
    latest: Latest | None = None


class Wander(Struct):
    deviation: Size
    horizon: Annotated[float, Meta(gt=0)]
    power: Annotated[float, Meta(gt=0, le=1)]


class Driver(Struct):
    columns: Annotated[tuple[str, ...], Meta(min_length=1)]
    importance: Size | None


class Note(Struct):
    kind: (
        Literal[
            "unconverged",
            "dependence",
            "leakage",
            "weak instruments",
            "unconnected levels",
            "no gain",
            "unfitted groups",
            "priors",
        ]
        | None
    )
    text: str


class Fit(Struct):
    label: str
    response: str
    formula: str
    trained_on: str
    notes: list[Note]
    n: Annotated[float, Meta(gt=0)]
    n_dropped: Count
    log_weights: float
    means: tuple[float, float]
    ranges: dict[str, tuple[float, float]]
    levels: dict[str, list[str]]
    all_levels: bool
    also_required: list[str]
    where: str | None
    n_filtered: Count
    n_copies: Size | None
    share: Annotated[float, Meta(gt=0, le=1)]
    mean_weight: Annotated[float, Meta(gt=0, lt=1e300)]  # by which its sampling weights were divided
    design_effect: Annotated[float, Meta(ge=1, lt=1e300)]
    offers: Offers
    penalty: Penalty | None
    likelihood: Likelihood
    bounds: dict[str, tuple[float | None, float | None]]
    method: str
    columns: list[str]
    estimates: Numbers
    estimates_low: Numbers
    aliased: list[Count]
    relations: list[tuple[Count, list[Count], Numbers]]
    residual_norm: Size
    total_norm: Size
    explained_norm: Size | None
    df_model: float
    digits: float | None
    converged: bool
    noise: tuple[Size, Size] | None
    ridge: Size
    lasso: Size
    loo_rmse: Size | None
    log_evidence: float | None
    descent: Descent | None
    lsqr_steps: Count | None
    unit_errors: list[float | None] | None
    factor_columns: list[Count] | None
    factor: Matrix | Bordered | None
    robust: Robust | None
    absorbed: Absorbed | None
    calibration: Calibration | None
    term_sizes: TermSizes | None
    shrinkage: Shrinkage | None
    doubt: Doubt | None
    smooth_p_values: list[Annotated[float, Meta(ge=0, le=1)] | None] | None
    odd_rows: OddRows | None
    coefficient_df: list[Size] | None
    held_out: HeldOut | None
    drivers: list[Driver] | None
    trace: Trace | None
    path: Trace | None
    moments_index: Count | None
    moments_response: Count
    intercept_shift: float = 0.0
    target_range: tuple[float, float] | None = None
    wander: Wander | None = None
    prior_roots: PriorRoots | None = None
    memory: Memory | None = None
    varying_noise: Noise | None = None
    gap_deviations: dict[str, Size] | None = None
    given_moments_index: Count | None = None
    monotone: dict[str, Literal["rising", "falling"]] = {}


class Model(Struct):
    design: Design
    fits: Annotated[list[Fit], Meta(min_length=1)]
    several: bool
    by: str | None
    notes: list[Note]


class Links(Struct):
    first: list[Count]
    second: list[Count]
    high: list[Annotated[float, Meta(gt=0)]]
    low: Numbers
    rows: list[Size] | None
    slope_high: Matrix | None = None  # the rest of each flat Σw·z·z'
    slope_low: Matrix | None = None


class SlopeSums(Struct):
    """A grouping's slopes, and each level's flat matrix of Σw·z·(a slope's column)."""

    keys: list[list[int | str]]
    high: Matrix
    low: Matrix


class Moments(Struct):
    keys: list[list[int | str]]
    exponents: list[Exponent]
    count: Size
    log_weights: float
    precision: Annotated[float, Meta(gt=0, lt=1)]
    high: Matrix
    low: Matrix
    level_high: Matrix | None
    level_low: Matrix | None
    links: list[Links]
    cells: list[Count] | None
    slopes: list[SlopeSums | None] = []  # for each grouping, if any has them
    rounding: Annotated[float, Meta(ge=0, lt=1)] = 0.0


class File(Struct):
    model: Model
    moments: list[Moments] | None = None
