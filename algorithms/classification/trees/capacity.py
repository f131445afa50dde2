"""How much trained trees could have memorised."""

import math

import numpy as np

from algorithms.classification.trees.forest import NOWHERE, Forest
from algorithms.theory.hypotheses import DOUBLE_BITS, Hypotheses, Space, Trees, counted, size_bits


def _class_of(forest: Forest, space: Space) -> Trees:
    inner = forest.branches > 0
    # A node that answers for some rows itself is a node with one more leaf.
    widest = (forest.branches + (forest.fallbacks == NOWHERE))[inner].max(initial=2)
    return Trees(space, len(forest.roots), int(inner.sum()), int(widest))


def _code_length(forest: Forest, space: Space) -> float:
    """A bit says whether a node splits. Then comes its label, or its feature, question and way for a gap."""
    inner = forest.branches > 0
    features, ways = forest.features[inner], np.log2(forest.branches[inner] + 1)
    levels = np.array(space.levels)[features]
    # A question about categories gives the number of branches, and each category's branch or none.
    questions = np.where(levels > 0, np.log2(np.maximum(levels, 1)) + levels * ways, DOUBLE_BITS)
    labels = np.count_nonzero(~inner | (forest.fallbacks == NOWHERE)) * math.log2(space.classes)
    spellings = sum(space.spellings[feature] for feature in np.unique(features))
    return float(len(inner) + labels + (math.log2(space.features) + questions + ways).sum() + spellings)


def of_tree(tree: Forest, space: Space) -> Hypotheses | None:
    """Scaling keeps a column's order, so a threshold on the scaled column is some double on the raw one."""
    if space.mixed:
        return None
    trees = _class_of(tree, space)
    return Hypotheses(
        f"trees with {counted(trees.splits, 'split')} of up to {trees.branches} branches "
        f"on {counted(space.features, 'feature')}",
        trees.ln_size(2**DOUBLE_BITS),
        trees.vc_dim(voting=False),
        (trees.splits + 1, trees.branches - 1),
        _code_length(tree, space),
    )


def of_vote(forest: Forest, space: Space) -> Hypotheses | None:
    """The code adds a weight for each tree, and a threshold."""
    if space.mixed:
        return None
    trees = _class_of(forest, space)
    return Hypotheses(
        f"weighted votes of {counted(trees.count, 'tree')} with {counted(trees.splits, 'split')} in all "
        f"on {counted(space.features, 'feature')}",
        None,
        trees.vc_dim(voting=True),
        (trees.count, trees.splits + 1, trees.branches - 1),
        size_bits(trees.count) + _code_length(forest, space) + DOUBLE_BITS * (trees.count + 1),
    )
