"""report.html: one offline page by which a person can judge a run."""

from sts_encoder.report.content import (
    MAX_GROUPS,
    MAX_MEMBERS,
    MAX_PAIRS,
    MAX_ROWS,
    Group,
    Member,
    Pair,
    Report,
    Row,
    Slider,
)
from sts_encoder.report.page import write_report

__all__ = [
    "MAX_GROUPS",
    "MAX_MEMBERS",
    "MAX_PAIRS",
    "MAX_ROWS",
    "Group",
    "Member",
    "Pair",
    "Report",
    "Row",
    "Slider",
    "write_report",
]
