"""Says in words why a row of a finished run went or stayed, or why two rows were or were not merged."""

from sts_encoder.pipeline.explain.lookup import find_row
from sts_encoder.pipeline.explain.pair import explain_pair
from sts_encoder.pipeline.explain.row import explain_row
from sts_encoder.pipeline.saved import SavedRun
from sts_encoder.progress import printable
from sts_encoder.store.locations import PathLike

__all__ = ["explain"]


def explain(
    run: SavedRun, row_id: str, other_id: str | None = None, model: PathLike | None = None
) -> list[str]:
    """Lines that are safe to print."""
    row, encoder = find_row(run, row_id), run.model(model)
    if other_id is None:
        return list(map(printable, explain_row(run, row, encoder)))
    return list(map(printable, explain_pair(run, row, find_row(run, other_id), encoder)))
