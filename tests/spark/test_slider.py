"""The browser test of tests/report/test_slider.py, on a run from Spark. Here it shares the JVM."""

from tests.report.conftest import browser, cli, show  # noqa: F401
from tests.report.test_slider import TEXTS, check  # noqa: F401


def test_the_slider_counts_what_reclustering_a_spark_run_removes(both, check):  # noqa: F811
    documents = [" ".join(TEXTS[start : start + 3]) for start in range(0, 150, 3)]
    # Tasks so small that the components are linked, and counted, in several.
    both(documents, 40, unit="sentence", min_count=4, output="run")
    check("run")
