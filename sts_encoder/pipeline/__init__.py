"""The stages of a run, their order, and the local engine."""
