"""Batch semantic search and near-duplicate detection for text corpora."""
