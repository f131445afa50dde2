"""Convolution as a product of patches and filters (im2col), with max pooling, and its two gradients.

Patches are many times the size of their image. So they are cut for a few images at a time, used while they are in
the cache, and cut again for the gradient, which is quicker than fetching them from memory.
"""

from typing import NamedTuple

import numpy as np

from algorithms.numerics.arrays import Array, Ints32
from algorithms.numerics.jit import kernel

# A product of fewer patches spends more time reading the filters than multiplying.
_LEAST_PATCHES = 128

# Starting a loop costs more than copying fewer values than this, as in the patches of a grey image.
_SHORT_RUN = 8


class Geometry(NamedTuple):
    """Where things lie on the canvas, which is one flat image with its padding.

    Offsets are unsigned: such an index needs no test for wrapping around, which lets loops vectorise.
    """

    canvas: int
    """How many values it has."""
    lines: Array
    """The offset of each line of the image."""
    runs: Array
    """The offset of each line of each patch."""
    patches: int
    """How many an image has. They are ordered by their place in the pooling window first, so that pooling is a
    maximum over a few long arrays."""


@kernel(_nrt=False)
def _copy_runs(canvas: Array, starts: Array, runs: Array) -> None:
    """Fills the flat `runs` with equally long stretches of the canvas."""
    length = np.uint64(len(runs) // len(starts))
    if length < _SHORT_RUN:
        for at in range(length):
            for run in range(len(starts)):
                runs[np.uint64(run) * length + at] = canvas[starts[run] + at]
        return
    for run in range(np.uint64(len(starts))):
        start, to = starts[run], np.uint64(run) * length
        for at in range(length):
            runs[to + at] = canvas[start + at]


@kernel(_nrt=False)
def _add_runs(canvas: Array, starts: Array, runs: Array) -> None:
    """The transpose of `_copy_runs`."""
    length = np.uint64(len(runs) // len(starts))
    for run in range(np.uint64(len(starts))):
        start, source = starts[run], np.uint64(run) * length
        for at in range(length):
            canvas[start + at] += runs[source + at]


@kernel
def _cut(images: Array, geometry: Geometry, fan_in: int) -> Array:
    """(images × patches, fan in)."""
    canvas = np.empty(geometry.canvas, images.dtype)
    patches = np.empty((len(images), geometry.patches * fan_in), images.dtype)
    for row in range(len(images)):
        canvas[:] = 0
        _add_runs(canvas, geometry.lines, images[row])
        _copy_runs(canvas, geometry.runs, patches[row])
    return patches.reshape(-1, fan_in)


@kernel(_nrt=False)
def _pool(responses: Array, largest: Array, winners: Ints32) -> None:
    """The maxima of (images, places, outputs) responses, and their places. Of tied maxima the first wins."""
    for row in range(len(responses)):
        for at in range(responses.shape[2]):
            largest[row, at], winners[row, at] = responses[row, 0, at], 0
        for place in range(1, responses.shape[1]):
            for at in range(responses.shape[2]):
                response, best = responses[row, place, at], largest[row, at]
                winners[row, at] = max(winners[row, at], np.int32(place if response > best else 0))
                largest[row, at] = max(best, response)


@kernel
def _unpool(delta: Array, winners: Ints32, patches: int, filters: int) -> Array:
    """The (images × patches, filters) gradient at the responses, from that at their maxima."""
    spread = np.empty((len(delta), patches * filters // delta.shape[1], delta.shape[1]), delta.dtype)
    for row in range(len(delta)):
        for place in range(spread.shape[1]):
            for at in range(delta.shape[1]):
                value = delta[row, at]
                spread[row, place, at] = value if winners[row, at] == np.int32(place) else np.float32(0)
    return spread.reshape(-1, filters)


@kernel(inline="always")
def _images_at_once(geometry: Geometry) -> int:
    return -(-_LEAST_PATCHES // geometry.patches)


@kernel
def convolve(x: Array, weights: Array, geometry: Geometry, pooled: Array, winners: Ints32) -> None:
    """Fills `pooled`, and `winners` with the place in its window that each came from. Both are (rows, outputs)."""
    step = _images_at_once(geometry)
    for start in range(0, len(x), step):
        images = x[start : start + step]
        responses = _cut(images, geometry, len(weights)) @ weights
        _pool(responses.reshape(len(images), -1, pooled.shape[1]), pooled[start:], winners[start:])


@kernel
def add_filter_gradient(x: Array, delta: Array, winners: Ints32, geometry: Geometry, gradient: Array) -> None:
    """Adds to the (fan in, filters) `gradient`, given the (rows, outputs) `delta` at what `convolve` pooled."""
    step, (fan_in, filters) = _images_at_once(geometry), gradient.shape
    for start in range(0, len(x), step):
        spread = _unpool(delta[start : start + step], winners[start:], geometry.patches, filters)
        term = _cut(x[start : start + step], geometry, fan_in).T @ spread
        for tap in range(fan_in):
            for unit in range(filters):
                gradient[tap, unit] += term[tap, unit]


@kernel
def image_gradient(delta: Array, winners: Ints32, transposed: Array, geometry: Geometry, gradient: Array) -> None:
    """Fills the (rows, inputs) `gradient`, given (filters, fan in) weights (col2im)."""
    step, canvas = _images_at_once(geometry), np.empty(geometry.canvas, delta.dtype)
    for start in range(0, len(delta), step):
        spread = _unpool(delta[start : start + step], winners[start:], geometry.patches, len(transposed))
        patches = (spread @ transposed).reshape(-1, geometry.patches * transposed.shape[1])
        for row in range(len(patches)):
            canvas[:] = 0
            _add_runs(canvas, geometry.runs, patches[row])
            _copy_runs(canvas, geometry.lines, gradient[start + row])
