"""`--state` on Spark: the rules of `state/`, applied a block of rows at a time."""
