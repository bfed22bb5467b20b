"""report.html: one offline page by which a person can judge a run."""

from sts_encoder.report.content import MAX_GROUPS, MAX_MEMBERS, MAX_PAIRS, Group, Member, Pair, Report, Row
from sts_encoder.report.page import write_report

__all__ = [
    "MAX_GROUPS",
    "MAX_MEMBERS",
    "MAX_PAIRS",
    "Group",
    "Member",
    "Pair",
    "Report",
    "Row",
    "write_report",
]
