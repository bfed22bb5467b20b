"""Verifiers: the rules that read both texts of a pair and have the last word. `--match` chooses one."""
