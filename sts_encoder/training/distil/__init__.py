"""Trains a gated BiGRU from a teacher: afresh by a recipe, or onward from a model for a user's corpus."""
