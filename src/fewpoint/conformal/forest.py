"""Extra trees on bootstrap samples.

They are those of `ExtraTreesRegressor`, which on a few hundred rows spends more time on checking
and copying each tree than on growing it.
"""

import numpy as np

from fewpoint.checks import Array
from fewpoint.errors import needs_extra

with needs_extra("learn"):
    from sklearn.tree import ExtraTreeRegressor

_TREES = 50


class Forest:
    """`held_out` is each row's prediction by the trees whose sample left it out."""

    def __init__(self, inputs: Array, y: Array, leaf: int, seed: int) -> None:
        inputs, rng = inputs.astype(np.float32), np.random.RandomState(seed)
        self._trees = []
        total, votes = np.zeros((2, len(y)))
        for tree_seed in rng.randint(2**31 - 1, size=_TREES):
            rng.seed(tree_seed)  # far quicker than a new generator
            times_drawn = np.bincount(rng.randint(len(y), size=len(y)), minlength=len(y))
            rng.seed(tree_seed)
            tree = ExtraTreeRegressor(min_samples_leaf=leaf, random_state=rng)
            self._trees.append(tree.fit(inputs, y, times_drawn, check_input=False))
            total += (times_drawn == 0) * tree.predict(inputs, check_input=False)
            votes += times_drawn == 0
        self.held_out = total / np.maximum(votes, 1)

    def predict(self, inputs: Array) -> Array:
        inputs = inputs.astype(np.float32)
        total = np.zeros(len(inputs))
        for tree in self._trees:
            total += tree.predict(inputs, check_input=False)
        return total / _TREES
