"""A `--group-by` value stays in its group when its type drifts between runs."""

from datetime import UTC, date, datetime
from decimal import Decimal

import pyarrow as pa
import pytest

from tests.state.nights import clusters_of, night, sentence, table

DAY, NOON = datetime(2024, 5, 1), datetime(2024, 5, 1, 12, 30, tzinfo=UTC)


def joins(folder, first, second):
    shops = pa.array(["north"])
    night(folder, table({1: sentence(1)}, shop=shops, value=first), group_by=["shop", "value"])
    return clusters_of(night(folder, table({2: sentence(1)}, shop=shops, value=second))) == {2: 1}


@pytest.mark.parametrize("backwards", [False, True])
@pytest.mark.parametrize(
    "values",
    [
        (pa.array([DAY], pa.timestamp("us")), pa.array([DAY], pa.timestamp("ns"))),
        (pa.array([NOON], pa.timestamp("ns")), pa.array([NOON], pa.timestamp("us", "UTC"))),
        (
            pa.array([NOON], pa.timestamp("s", "Europe/Oslo")),
            pa.array([NOON], pa.timestamp("ms", "Asia/Tokyo")),
        ),
        (pa.array([date(2024, 5, 1)]), pa.array([DAY], pa.timestamp("ms"))),
        (pa.array([10000000001]), pa.array([10000000001.0])),
        (pa.array([Decimal("7.50")]), pa.array([7.5])),
        (pa.array([Decimal("7.00000")]), pa.array([7], pa.int8())),
        (pa.array([None], pa.int64()), pa.array([float("nan")])),
    ],
)
def test_equal_values_share_a_group(folder, values, backwards):
    assert joins(folder, *(reversed(values) if backwards else values))


@pytest.mark.parametrize(
    "values",
    [
        (pa.array([7]), pa.array([7.5])),
        (pa.array([2**64 - 1], pa.uint64()), pa.array([-1])),
        (pa.array([float(2**53)]), pa.array([2**53 + 1])),
        (pa.array([date(2024, 5, 1)]), pa.array([NOON], pa.timestamp("us"))),
    ],
)
def test_other_values_do_not(folder, values):
    assert not joins(folder, *values)


def test_a_known_row_is_not_edited_by_the_drift(folder):
    night(folder, table({1: sentence(1)}, day=pa.array([DAY], pa.timestamp("us"))), group_by="day")
    again = night(folder, table({1: sentence(1)}, day=pa.array([DAY], pa.timestamp("ns"))))
    assert again.summary["state"]["edited"] == 0


def test_records_that_all_lack_the_group_key_read_it_as_null(folder):
    night(
        folder,
        [{"id": 1, "text": sentence(1), "shop": None}, {"id": 2, "text": "x", "shop": "a"}],
        group_by="shop",
    )
    result = night(folder, [{"id": 3, "text": sentence(1)}])
    assert clusters_of(result) == {3: 1}
    assert any("shop" in warning for warning in result.summary["warnings"])
