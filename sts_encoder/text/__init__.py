"""Text as the rest of the package compares it: normal form, hashes, guard keys, sentences."""
