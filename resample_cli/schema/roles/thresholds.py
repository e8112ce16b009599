"""The thresholds of role inference, each with its reason.

They favor copying, because the two errors differ in cost: copying a continuous value into a
synthetic row loses little, while interpolating an id gives a value that means nothing. Changing a
threshold can change the output for a given seed.
"""

# Role rules and column statistics (`rules.py`, `statistics.py`)

MAX_DISCRETE_VALUES = 10  # so few numbers are grades or counts, with no valid value between them
HEAD_SAMPLE_SIZE = 256  # leading rows, which show most columns to have more values than that
# Over this fraction of distinct values, an id seldom matches between rows and is of no use as a
# category.
MOSTLY_DISTINCT_FRACTION = 0.5
MAX_PASSTHROUGH_COUNT = 50  # searched for dependencies and constraints; each is parsed separately

# Vector columns (`vectors.py`, `column.py`)

MIN_VECTOR_DIMENSION = 2  # a single coordinate has no direction
MAX_VECTOR_DIMENSION = 20_000  # each coordinate costs a stored column
VECTOR_SAMPLE_CELLS = 2**20  # enough to center and scale, which spares a pass over every cell
UNIT_NORM_TOLERANCE = 0.005  # allows for float16 and for rounding to a few decimal places
MAX_VECTOR_DECIMAL_PLACES = 9  # with more, coordinates are treated as unrounded

# Sentinel values (`sentinels.py`)

# The distance from the other values, as a multiple of their range. A top-coded 99999 is nearer.
MIN_SENTINEL_DISTANCE = 3
MIN_NEGATIVE_NINES_DISTANCE = 1  # -99 need not lie so far below values that are never negative
MIN_SENTINEL_ROWS = 3  # a rarer extreme value is an outlier
MAX_SENTINEL_ZERO_FRACTION = 0.25  # a more frequent 0 is a real quantity
MIN_VALUES_BESIDE_SENTINEL = 10  # the range of fewer distinct values says little
MIN_VALUES_BESIDE_NINES = 3  # a run of nines is evidence in itself

# Ids and codes: what counts as an integer column (`identifiers/`)

MIN_ID_DISTINCT_COUNT = MAX_DISCRETE_VALUES + 1  # a column with fewer values is copied anyway
MAX_CORRUPT_ID_FRACTION = 0.02  # of the distinct values: a few fractional cells do not hide an id
# A sample with more than one fractional value in so many nonzero values is a continuous feature.
NONZERO_VALUES_PER_FRACTIONAL = 10
ID_SAMPLE_SIZE = 20_000  # leading rows that are searched for patterns, which spares a long sort

# Ids and codes: row ids

NEARLY_UNIQUE_FRACTION = 0.9  # of the rows: exact duplicates repeat even a row id
MAX_ROWS_PER_SAMPLED_ROW_ID = 3  # a column whose sample repeats more than this is not worth hashing
MAX_RANGE_PER_ROW = 1.5  # of row numbers: some rows may have been deleted since they were numbered
MAX_INDEX_START_FRACTION = 0.02  # of the maximum: a saved index starts near 0
MIN_RISING_FRACTION = 0.97  # of the steps: a file may concatenate several sorted ones
# A near miss is a pair of values that differ only slightly. With so many, independent draws give
# no repeat in one column of 400.
MIN_NEAR_MISSES = 12
NEAR_MISSES_PER_REPEAT = 10  # needed in addition; a continuous feature has about 2
NEAR_MISS_RADII = (1, 10)  # the second finds near misses among sparse values
MAX_LOCAL_LAG = 8  # rows so close together usually lie in the same block of a file
MIN_SERIAL_DIGITS = 6  # shorter numbers of one width are often measurements, such as salaries
MIN_SERIAL_COUNT = 100  # fewer such numbers are distinct by chance
LONG_SERIAL_DIGITS = 7  # so wide a number is suspect even in a short column or with repeats
MIN_SERIAL_CODE_COUNT = 21  # fewer texts such as P12 may be models or grades, such as A1 to C3

# Ids and codes: entity ids, which repeat

MIN_NAMED_ID_COUNT = 8  # with fewer values, even a column named `patient` is a category
MIN_ENTITY_COUNT = 50  # fewer values may be the label's subtypes, which `inspect` names as a leak
MAX_ENTITY_FRACTION = 0.15  # of the rows; a count has a more frequent value than that
MAX_COUNT_MEDIAN = 0.2  # of the maximum: a count such as visit_number is skewed toward 1
MIN_RUN_REPEAT_FRACTION = 0.1  # of the rows; with fewer repeats, any column has one run per value
MAX_RUNS_PER_VALUE = 1.1  # an id may occasionally recur
MAX_DENSE_ID_STEP = 2  # the median step between distinct ids that are numbered consecutively
MIN_RELATIVE_MEDIAN = 0.35  # of the range; the median of a skewed feature is lower
MIN_SPARSE_ID_DIGITS = 5  # skewed, sparse numbers may still be ids if they share so great a width
MIN_ROWS_PER_EVEN_ID = 2  # on average; counts that are mostly 1 always have a low variance
MIN_MEAN_TO_VARIANCE_RATIO = 3  # of the rows per id; independent draws are Poisson, with ratio 1
MAX_ATTRIBUTE_COLUMNS = 100  # tested as attributes of an id, which bounds the cost in wide tables
MAX_ATTRIBUTE_VIOLATION_FRACTION = 0.05  # a few cells may be wrong
MAX_ATTRIBUTE_DISTINCT_FRACTION = 0.9  # of the ids; with more values it may be the id in other form
MIN_ATTRIBUTE_TURN_FRACTION = (
    0.1  # of the ids, for rises and for falls; bins of a feature only rise
)

# Ids and codes: classification codes

MIN_CODE_MEDIAN = 0.1  # of the maximum: codes fill their range, while counts are near 0
MIN_CODE_MAXIMUM = 200  # a repeating number below it is a count, such as lot_num
MIN_JAGGED_COVERAGE = 0.9  # of the integers from 1 to the maximum: such codes skip few numbers
MIN_JAGGED_Z_SCORE = 3  # a smaller step between adjacent counts may be Poisson noise
MIN_JAGGED_EXTREMA = 4  # the histogram of a bimodal feature has three
MIN_JAGGED_FRACTION = 0.15  # of the values; a continuous feature has one or two modes
MIN_POINT_MASS_ROWS = 4  # a value on fewer rows repeats by chance
MIN_POINT_MASS_COUNT = 3  # of values that are not round; fewer cannot show a lack of a common step
MAX_ADJACENT_ROW_RATIO = 0.1  # of a point mass's rows, on the two adjacent integers
MIN_CODE_DIGITS = 4  # shorter numbers of one width are often measurements
MIN_ROWS_PER_CODE = 10  # on average, since four-digit measurements also repeat at times
MIN_LONG_CODE = 10_000  # numbers of five digits or more seldom repeat by chance
MIN_CODE_COVERAGE = 0.75  # of the rows, on point masses: a classification has few rare codes
MIN_RESERVED_FRACTION = 0.02  # of the rows, on each reserved number, so that it stands out
MIN_RESERVED_TO_MEDIAN_RATIO = 4  # of that row count to the median one: the other values are rare
MIN_RESERVED_COVERAGE = 0.3  # of the rows, on all reserved numbers together, so that they dominate
MIN_RESERVED_RATIO = 8  # of the largest reserved number to the smallest; a feature's lie closer

# Codes that other columns reveal (`codes.py`)

DETERMINING_CODE_SAMPLE_SIZE = 2000  # rows for screening; a candidate is confirmed on all rows
MIN_CODE_TURNS = 4  # rises, and also falls, of a dependent; a quantity's dependent is monotonic
UNORDERED_CODE_SAMPLE_SIZE = 4000  # rows, enough for several per code
MAX_UNORDERED_CANDIDATES = 200  # a table with more integer columns holds counts or pixels
MAX_REFERENCE_COLUMNS = 50  # in which rows are compared, which bounds the cost in wide tables
MIN_SAME_VALUE_CORRELATION = 0.12  # if rows with one value are less similar, there is no evidence
MAX_ADJACENT_CORRELATION_RATIO = 0.3  # of adjacent to equal values; a quantity's ratio is near 1
MIN_CORRELATION_Z_SCORE = 4  # of the difference between the two; high, as many columns are tested
MAX_VALUE_WEIGHT = 30  # in rows, so that one frequent value does not decide

# Functional dependencies (`dependencies.py`, `dependent_columns.py`)

DEPENDENCY_SAMPLE_SIZE = 20_000  # rows, which bounds the sort for each determinant
SCREENING_PAIR_COUNT = 64  # pairs with an equal determinant; they rule out nearly every dependent
TEST_PAIR_COUNT = 2048  # pairs for the dependents that remain, enough to measure a rate
SCREENING_SAMPLE_SIZE = 256  # rows, enough to rank determinants and to compare spreads
DUPLICATE_COLUMN_SAMPLE_SIZE = 64  # rows that are equal in so many columns are duplicates
MAX_TESTED_DEPENDENCIES = 50_000  # determinants times dependents, which bounds the time
# Two continuous values agree within this fraction of the median difference of random pairs. With
# Gaussian noise, that takes a correlation above 0.9997.
AGREEMENT_TOLERANCE = 0.05
MAX_DISAGREEMENT_RATIO = 0.1  # of those expected under independence: a few cells may be wrong
MAX_SCREENING_RATIO = 0.4  # the same ratio, with a margin for the noise of a small sample
MIN_EXPECTED_DISAGREEMENTS = 16  # with fewer, a nearly constant column agrees by chance
MIN_REPEATED_FRACTION = 0.1  # of the rows; fewer may be records that were entered twice
# A category that repeats this often is no artifact of duplicates, even if no other column varies.
MIN_ROWS_PER_CATEGORY = 5

# Columns that a date determines (`dependent_columns.py`)

MIN_DATE_PART_ROWS = 30  # in a shorter table, a date part determines a column by chance
DATE_PART_SAMPLE_SIZE = 2000  # leading rows for screening; a candidate is confirmed on all rows
MIN_ROWS_PER_DATE_PART_VALUE = 1.5  # low, as only a few parts of a date are tried
# The units in which a column may count time: second, minute, hour, day, week, month and year.
SECONDS_PER_TIME_UNIT = (1, 60, 3600, 86_400, 7 * 86_400, 30.4375 * 86_400, 365.25 * 86_400)
MAX_ELAPSED_TIME_ERROR = 0.2  # of the elapsed time's spread: an age is rounded, on varying days
MIN_ELAPSED_TIME_COUNT = 12  # the spread of fewer values is unreliable
SPREAD_TRIM_FRACTION = 0.05  # at each end, so that outliers do not decide a spread
