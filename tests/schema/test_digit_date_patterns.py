"""Each pattern for dates that are written as digits is needed for some time column."""

import numpy as np
import pandas as pd
import pytest

from resample_cli.schema.split_columns.times import find_unsortable_format

ONE_YEAR = pd.date_range("2021-01-01", "2021-12-31", freq="2D")
FIVE_YEARS = pd.date_range("2008-01-01", "2012-12-31", freq="6D")
TWO_CENTURIES = pd.date_range("1990-01-01", "2009-12-31", freq="23D")
DAYS_VALID_AS_MONTHS = FIVE_YEARS[FIVE_YEARS.day <= 12]


def detect_format(dates, datetime_format):
    cells = list(dates.strftime(datetime_format))
    return find_unsortable_format(cells, lambda: cells)


@pytest.mark.parametrize(
    ("dates", "datetime_format"),
    [
        *(
            (FIVE_YEARS, datetime_format)
            for datetime_format in ("%m.%Y", "%m%Y", "%d%m%Y", "%m%d%Y", "%Y%d%m", "%m%y", "%m.%y")
        ),
        *((TWO_CENTURIES, datetime_format) for datetime_format in ("%y%m%d", "%y%d%m", "%d%m%y")),
        *((TWO_CENTURIES, datetime_format) for datetime_format in ("%m%d%y", "%y%m", "%y.%m")),
        (ONE_YEAR, "%d%m"),
        (ONE_YEAR, "%d.%m"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_unsortable_dates_are_detected_with_their_format(dates, datetime_format):
    assert (np.diff(dates.strftime(datetime_format).astype(float)) < 0).any()
    assert detect_format(dates, datetime_format) == datetime_format


@pytest.mark.parametrize(
    ("datetime_format", "expected"),
    [
        ("%Y%-m", "%Y%m"),
        ("%Y.%-m", "%Y.%m"),
        ("%Y.%-W", "%Y.%j"),
        ("%W.%Y", "%j.%Y"),
        ("%j%Y", "%j%Y"),
        ("%Y%-j", "%Y%j"),
    ],
)
def test_unpadded_fields_and_weeks_are_detected(datetime_format, expected):
    assert detect_format(FIVE_YEARS, datetime_format) == expected


@pytest.mark.parametrize("datetime_format", ["%Y%m", "%Y%m%d%H"])
def test_padded_year_first_dates_are_accepted(datetime_format):
    assert detect_format(DAYS_VALID_AS_MONTHS, datetime_format) is None
