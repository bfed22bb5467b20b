"""`--match identical`: the same string, case and spacing included."""

import numpy as np
import pyarrow.compute as pc

from sts_encoder.match.verifier import TextPairs, Verifier


class Identical(Verifier):
    limit = 1.0

    def verify(self, pairs: TextPairs) -> np.ndarray:
        return np.asarray(pc.equal(pairs.texts.take(pairs.a), pairs.texts.take(pairs.b)), np.float32)
