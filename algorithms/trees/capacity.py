"""The hypothesis classes and description lengths of trained trees, for training bounds."""

import math

import numpy as np

from algorithms.theory.hypotheses import DOUBLE_BITS, Domain, Hypotheses, Trees, size_bits
from algorithms.theory.wording import counted
from algorithms.trees.nodes import NOWHERE, TreeNodes


def _class_of(nodes: TreeNodes, domain: Domain) -> Trees:
    inner = nodes.branches > 0
    # A node that answers for some rows itself is a node with one more leaf.
    widest = (nodes.branches + (nodes.fallbacks == NOWHERE))[inner].max(initial=2)
    return Trees(domain, len(nodes.roots), int(inner.sum()), int(widest))


def _code_length(nodes: TreeNodes, domain: Domain) -> float:
    """The bits that describe the trees.

    One says whether a node splits. Then comes its label, or its feature, test and branch for missing values.
    """
    inner = nodes.branches > 0
    features, ways = nodes.features[inner], np.log2(nodes.branches[inner] + 1)
    levels = np.array(domain.levels)[features]
    # A question about categories gives the number of branches, and each category's branch or none.
    questions = np.where(levels > 0, np.log2(np.maximum(levels, 1)) + levels * ways, DOUBLE_BITS)
    labels = np.count_nonzero(~inner | (nodes.fallbacks == NOWHERE)) * math.log2(domain.classes)
    spellings = sum(domain.spellings[feature] for feature in np.unique(features))
    return float(len(inner) + labels + (math.log2(domain.features) + questions + ways).sum() + spellings)


def tree_hypotheses(tree: TreeNodes, domain: Domain) -> Hypotheses | None:
    """The class of trees of this size, or None if features mix columns.

    Scaling keeps a column's order, so a threshold on the scaled column is some double on the raw one.
    """
    if domain.mixed:
        return None
    trees = _class_of(tree, domain)
    return Hypotheses(
        f"trees with {counted(trees.splits, 'split')} of up to {trees.branches} branches "
        f"on {counted(domain.features, 'feature')}",
        trees.ln_size(2**DOUBLE_BITS),
        trees.vc_dim(voting=False),
        (trees.splits + 1, trees.branches - 1),
        _code_length(tree, domain),
    )


def vote_hypotheses(nodes: TreeNodes, domain: Domain) -> Hypotheses | None:
    """The class of weighted votes of such trees. Its code adds a weight for each tree, and a threshold."""
    if domain.mixed:
        return None
    trees = _class_of(nodes, domain)
    return Hypotheses(
        f"weighted votes of {counted(trees.count, 'tree')} with {counted(trees.splits, 'split')} in all "
        f"on {counted(domain.features, 'feature')}",
        None,
        trees.vc_dim(voting=True),
        (trees.count, trees.splits + 1, trees.branches - 1),
        size_bits(trees.count) + _code_length(nodes, domain) + DOUBLE_BITS * (trees.count + 1),
    )
