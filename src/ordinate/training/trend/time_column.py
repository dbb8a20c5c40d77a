"""Which of a table's dates says when each row happened."""

import re

from ordinate.design.design import Design
from ordinate.training.auto.survey import Survey

LEAST_TIMES = 4
_MOST_GAPS = 0.2  # a date that more rows lack is of something that may not happen, such as a cancellation
_OF_SOMETHING_ELSE = re.compile(
    r"birth|expir|matur|(?<![a-z])(dob|born|bday|built|founded|hired?|due|deadline)(?![a-z])|(due|hire)date"
)


def time_column(design: Design, survey: Survey) -> str | None:
    """Of several, it is the latest: a row may look back at a sign-up, but is not written before its time."""

    def may_be_time(column: str) -> bool:
        values, gaps = survey.profiles[column].values, survey.profiles[column].missing
        if len(values.counts) < LEAST_TIMES or gaps > _MOST_GAPS * (values.n + gaps):
            return False
        is_time_of_day = values.lows[0] >= 0 and values.highs[-1] <= 1
        words = re.sub("(?<=[a-z])(?=[A-Z])", " ", column).lower()
        return not (is_time_of_day or _OF_SOMETHING_ELSE.search(words))

    dates = (c for c in design.predictors if design.kinds[c] == "date" and may_be_time(c))
    return max(dates, key=lambda column: float(survey.profiles[column].values.at(0.5)), default=None)
