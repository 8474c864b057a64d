"""Batch normalisation and its gradient."""

import itertools

import numpy as np
import pytest

from harness import bfloat16

CHANNELS = 3
LAYOUTS = {"NHWC": (2, 4, 5, 3), "NCHW": (2, 3, 4, 5), "NDHWC": (2, 2, 4, 5, 3),
           "NCDHW": (2, 3, 2, 4, 5)}
TOLERANCE = {np.float32: 1e-4, np.float16: 1e-2, bfloat16: 5e-2}


def vectors(rng, count):
    return list(rng.uniform(0.5, 2, (count, CHANNELS)).astype(np.float32))


def cases(version):
    return itertools.product(TOLERANCE if version else [np.float32],
                             list(LAYOUTS)[:4 if version == "V3" else 2], [True, False])


@pytest.mark.parametrize("version", ["", "V2", "V3"])
def test_forward(g, rng, version):
    for dtype, layout, training in cases(version):
        for factor in 1.0, 0.25:
            x = rng.normal(3, 2, LAYOUTS[layout]).astype(dtype)
            node = g.op("FusedBatchNorm" + version, x, *vectors(rng, 4), data_format=layout,
                        is_training=training, exponential_avg_factor=factor, epsilon=0.01)
            g.run(*node.outputs[:5 if training else 3], rtol=TOLERANCE[dtype],
                  atol=TOLERANCE[dtype])


@pytest.mark.parametrize("version", ["", "V2", "V3"])
def test_gradient(g, rng, version):
    for dtype, layout, training in cases(version):
        if not training and layout.startswith("NC"):
            continue
        x, dy = rng.normal(1, 2, (2, *LAYOUTS[layout])).astype(dtype)
        scale, offset, mean, variance = vectors(rng, 4)
        options = dict(data_format=layout, is_training=training)
        forward = g.op("FusedBatchNorm" + version, x, scale, offset, mean, variance, **options)
        saved = forward.outputs[3:] if training else [mean, variance, *forward.outputs[5:]]
        node = g.op("FusedBatchNormGrad" + version, dy, x, scale, *saved, **options)
        g.run(*node.outputs[:3], rtol=TOLERANCE[dtype], atol=TOLERANCE[dtype])


def test_empty_batch(g, rng):
    x, nothing = np.zeros((0, 2, 2, CHANNELS), np.float32), np.zeros(0, np.float32)
    g.run(*g.op("FusedBatchNormV3", x, *vectors(rng, 2), nothing, nothing).outputs[:3])
    g.run(*g.op("FusedBatchNormGrad", x, x, *vectors(rng, 3)).outputs[:3])
    y, = g.run(g.op("FusedBatchNorm", g.empty(np.float32, [2**40, 2, 2, 0]), *[nothing] * 4)[0],
               daemon_only=True)
    assert y.size == 0


def test_side_input_and_activation(g, rng):
    x, side = rng.normal(size=(2, *LAYOUTS["NHWC"])).astype(np.float32)
    rest = vectors(rng, 4)
    plain, = g.run(g.op("FusedBatchNormV3", x, *rest, is_training=False)[0], atol=1e-5)
    for mode, leak in ("Identity", 1), ("Relu", 0), ("LeakyRelu", 0.2):
        for sides in [], [side]:
            node = g.op("_FusedBatchNormEx", x, *rest, sides, is_training=False,
                        activation_mode=mode)
            y, = g.run(node[0], daemon_only=True)
            total = plain + sum(sides)
            np.testing.assert_allclose(y, np.maximum(total, leak * total), atol=1e-5)
    for sides, mode in ([side, side], "Relu"), ([side[:1]], "Relu"), ([], "Tanh"):
        g.check("_FusedBatchNormEx", x, *rest, sides, activation_mode=mode, daemon_only=True,
                fails="INVALID_ARGUMENT")


def test_bad_shapes(g, rng):
    x = np.ones(LAYOUTS["NHWC"], np.float32)
    g.check("FusedBatchNormV3", x[0], *vectors(rng, 4), fails=True)
    g.check("FusedBatchNormGrad", x[:1], x, *vectors(rng, 3), fails=True)
    for wrong in np.ones(2, np.float32), np.ones((1, CHANNELS), np.float32):
        for position in range(4):
            rest = vectors(rng, 4)
            rest[position] = wrong
            g.check("FusedBatchNormV3", x, *rest, is_training=False, fails=True)
            if position < 3:
                g.check("FusedBatchNormGrad", x, x, *rest[:3], fails=True)
