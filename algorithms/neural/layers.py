"""The linear part of each kind of layer: shapes only, with the weights passed in.

Layers exchange (rows, values) matrices; an image is flattened by row, then column, then channel.
`forward` also returns what the gradients will need. Biases and activations belong to `Network`.
"""

from dataclasses import dataclass
from functools import cached_property
from math import prod
from typing import Literal

import numpy as np

from algorithms.numerics.arrays import Array, require
from algorithms.numerics.jit import kernel
from algorithms.schema import Json

MAX_WINDOW = 1024
"""The largest side of a filter, a stride or a pooling window."""

Padding = Literal["same", "valid"]


@dataclass(frozen=True)
class Dense:
    inputs: int
    units: int

    @property
    def fan_in(self) -> int:
        return self.inputs

    @property
    def outputs(self) -> int:
        return self.units

    @property
    def footprint(self) -> int:
        """How many values a pass holds for each row."""
        return self.inputs + self.units

    def forward(self, x: Array, weights: Array) -> tuple[Array, Array]:
        return x @ weights, x

    def backward(self, x: Array, delta: Array, gradient: Array) -> Array:
        """Writes the weights' gradient, and returns what `propagate` takes."""
        np.matmul(x.T, delta, out=gradient)
        return delta

    def propagate(self, delta: Array, weights: Array) -> Array:
        """The gradient at the layer's input."""
        return np.asarray(delta @ weights.T)

    def describe(self) -> Json:
        return {"kind": "dense"}

    def check(self) -> None:
        require(self.inputs > 0 and self.units > 0, "a layer with inputs and units")


@dataclass(frozen=True)
class _Axis:
    """How a convolution walks down or across its input."""

    taps: int
    window: int
    """Filter positions in one pooling window."""
    outputs: int
    before: int
    """Zeros ahead of the first pixel."""
    padded: int


@dataclass(frozen=True)
class Convolution:
    """Cross-correlation as a product of patches and filters (im2col), then max pooling.

    Patches are ordered by their place in the pooling window first, so pooling is a maximum over a few long
    arrays. It comes before the bias and the activation, which are increasing and so commute with it.
    """

    shape: tuple[int, int, int]
    """The input's height, width and channels."""
    units: int
    """Filters."""
    kernel_size: int
    stride: int
    pool: int
    padding: Padding

    def _axis(self, length: int) -> _Axis:
        taps = self.kernel_size if length > 1 else 1
        positions = (length - (1 if self.padding == "same" else taps)) // self.stride + 1
        zeros = max(0, (positions - 1) * self.stride + taps - length)
        window = max(1, min(self.pool, positions))
        return _Axis(taps, window, max(0, positions // window), zeros // 2, length + zeros)

    @cached_property
    def _axes(self) -> tuple[_Axis, _Axis]:
        return self._axis(self.shape[0]), self._axis(self.shape[1])

    @cached_property
    def output_shape(self) -> tuple[int, int, int]:
        """Has a zero where the filter does not fit."""
        down, across = self._axes
        return down.outputs, across.outputs, self.units

    @cached_property
    def fan_in(self) -> int:
        down, across = self._axes
        return down.taps * across.taps * self.shape[2]

    @property
    def inputs(self) -> int:
        return prod(self.shape)

    @property
    def outputs(self) -> int:
        return prod(self.output_shape)

    @property
    def footprint(self) -> int:
        positions = prod(axis.window * axis.outputs for axis in self._axes)
        return self.inputs + positions * (self.fan_in + self.units)

    def _canvas(self, rows: int, like: Array) -> tuple[Array, Array]:
        """Padded images of zeros, and the view of them that the pixels occupy."""
        (down, across), (height, width, channels) = self._axes, self.shape
        canvas = np.zeros((rows, down.padded, across.padded, channels), like.dtype)
        return canvas, canvas[:, down.before : down.before + height, across.before : across.before + width]

    def _patches(self, canvas: Array) -> Array:
        """A view: (window down, window across, rows, down, across, taps down, taps across × channels)."""
        (down, across), (image, line, pixel, value) = self._axes, canvas.strides
        step_down, step_across = self.stride * line, self.stride * pixel
        shape = (down.window, across.window, len(canvas), down.outputs, across.outputs)
        strides = (step_down, step_across, image, down.window * step_down, across.window * step_across)
        run = across.taps * self.shape[2]
        return np.ndarray((*shape, down.taps, run), canvas.dtype, canvas, 0, (*strides, line, value))

    def forward(self, x: Array, weights: Array) -> tuple[Array, tuple[Array, Array]]:
        canvas, pixels = self._canvas(len(x), x)
        pixels[...] = x.reshape(pixels.shape)
        view = self._patches(canvas)
        # Copying costs by the run, so the longer of a filter's line and an output's line goes innermost.
        if view.shape[6] < view.shape[4]:
            patches = view.transpose(5, 6, 0, 1, 2, 3, 4).copy().reshape(self.fan_in, -1).T
        else:
            patches = view.copy().reshape(-1, self.fan_in)
        responses = (patches @ weights).reshape(-1, len(x) * self.outputs)
        return responses.max(axis=0).reshape(len(x), -1), (patches, responses)

    def backward(self, kept: tuple[Array, Array], delta: Array, gradient: Array) -> Array:
        """Writes the weights' gradient, and returns what `propagate` takes. Overwrites its inputs."""
        patches, responses = kept
        _unpool(responses, responses.max(axis=0), delta.reshape(-1))
        unpooled = responses.reshape(-1, self.units)
        np.matmul(patches.T, unpooled, out=gradient)
        return unpooled

    def propagate(self, delta: Array, weights: Array) -> Array:
        """The gradient at the layer's input."""
        down, across = self._axes
        rows = len(delta) // (down.window * across.window * down.outputs * across.outputs)
        canvas, pixels = self._canvas(rows, delta)
        places = self._patches(np.arange(canvas[0].size).reshape(canvas[:1].shape))
        starts = places[..., 0].reshape(down.window * across.window, -1).astype(np.uint64)
        runs = (delta @ weights.T).reshape(len(starts), rows, starts.shape[1], -1)
        _add_runs(runs, starts, canvas.reshape(rows, -1))
        return np.ascontiguousarray(pixels).reshape(rows, -1)

    def describe(self) -> Json:
        return {
            "kind": "convolution",
            "input_shape": list(self.shape),
            "filter_shape": [*(axis.taps for axis in self._axes), self.shape[2]],
            "output_shape": list(self.output_shape),
        }

    def check(self) -> None:
        require(min(*self.shape, self.units) > 0, "an image and filters")
        require(all(0 < n <= MAX_WINDOW for n in (self.kernel_size, self.stride, self.pool)), "small windows")
        require(self.outputs > 0, "a filter that fits its image")


@kernel
def _unpool(responses: Array, largest: Array, delta: Array) -> None:
    """Replaces (window places, outputs) responses by their gradients. Of tied maxima the first takes all."""
    zero = np.float32(0)
    for place in range(responses.shape[0]):
        for at in range(responses.shape[1]):
            won, remaining = responses[place, at] == largest[at], delta[at]
            responses[place, at] = remaining if won else zero
            delta[at] = zero if won else remaining


@kernel
def _add_runs(runs: Array, starts: Array, images: Array) -> None:
    """Adds each line of each patch to the pixels that it was copied from (col2im)."""
    for row in range(runs.shape[1]):
        for place in range(runs.shape[0]):
            for line in range(runs.shape[2]):
                start = starts[place, line]
                for at in range(runs.shape[3]):
                    # An unsigned index needs no test for wrapping around, which lets the loop vectorise.
                    images[row, start + np.uint64(at)] += runs[place, row, line, at]
