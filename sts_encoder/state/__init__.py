"""Nightly runs: a folder that remembers every row judged, so that a run pays only for the new ones."""

from sts_encoder.state.run import run_job
from sts_encoder.state.upkeep import Forgetting, compact, describe, forget, id_column_of

__all__ = ["Forgetting", "compact", "describe", "forget", "id_column_of", "run_job"]
