"""Training: distillation of the shipped model, adaptation to a corpus, and the papers' recipes."""
