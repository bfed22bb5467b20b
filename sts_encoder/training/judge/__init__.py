"""Trains the judge of `--match meaning`: pairs from many domains, two teachers, and a small pair model."""
