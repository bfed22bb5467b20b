"""Teaches an English model other languages: their words from a teacher, their sentences from translations."""
