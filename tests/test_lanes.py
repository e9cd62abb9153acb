"""What kernels compute, against NumPy: vector operations, indexing and loops."""

import numpy as np
import pytest

from segment.jit import lanes
from segment.jit.compiler import kernel
from segment.jit.lanes import WIDTH, as_lanes, bits, load, store
from segment.jit.parts import claim, run_parts


def numbers(dtype, shape=(3, WIDTH)):
    """Whole numbers, so that sums are exact. Some are equal, and some have the top bit set."""
    drawn = np.random.default_rng(0).integers(-9, 10, shape)
    return np.where(drawn == 0, 1, drawn).astype(dtype)


def mask_of(flags):
    return int(np.packbits(flags, bitorder="little").view(np.int64)[0])


@kernel
def _compute(values, results, masks):
    a, b = load(values, 0), load(values, 1)
    store(results, 0, a + b)
    store(results, 1, a - b)
    store(results, 2, a * b)
    store(results, 3, 2 - a * 3.9)
    store(results, 4, lanes.minimum(a, b))
    store(results, 5, lanes.maximum(a, 2))
    store(results, 6, lanes.where(a < b, a, 7))
    store(results, 7, lanes.where(bits(a < b), 7, b))
    masks[0], masks[1], masks[2], masks[3] = bits(a < b), bits(a <= b), bits(a > b), bits(a == b)
    results[8, 0], results[8, 1] = lanes.smallest(a), lanes.largest(a)
    results[8, 2] = lanes.total(a)
    a += b
    a *= b
    a -= 1
    store(results, 9, a)


@pytest.mark.parametrize("dtype", [np.uint8, np.uint16, np.int32, np.float32, np.float64])
def test_arithmetic_stays_in_the_type_of_the_lanes(dtype):
    values, results, masks = numbers(dtype), np.zeros((10, WIDTH), dtype), np.zeros(4, np.int64)
    _compute(values, results, masks)
    a, b, _ = values
    expected = [a + b, a - b, a * b, 2 - a * dtype(3.9), np.minimum(a, b), np.maximum(a, 2)]
    assert np.array_equal(results[:8], [*expected, np.where(a < b, a, 7), np.where(a < b, 7, b)])
    assert list(results[8, :3]) == [a.min(), a.max(), a.sum(dtype=dtype)]
    assert np.array_equal(results[9], (a + b) * b - 1)
    assert list(masks) == [mask_of(flags) for flags in (a < b, a <= b, a > b, a == b)]


@kernel
def _compute_floats(values, results):
    a, b = load(values, 0), load(values, 1)
    store(results, 0, a / b)
    store(results, 1, lanes.multiply_add(a, b, load(values, 2)))
    store(results, 2, lanes.absolute(a))
    store(results, 3, lanes.square_root(lanes.absolute(a)))
    store(results, 4, lanes.minimum(a, b))
    store(results, 5, lanes.maximum(a, b))
    return bits(a <= b)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_float_operations_and_nan(dtype):
    values, results = numbers(dtype) / 4, np.zeros((6, WIDTH), dtype)
    values[0, 5] = values[1, 6] = np.nan
    a, b, c = values
    assert _compute_floats(values, results) == mask_of(a <= b)
    picked = np.where(a < b, a, b), np.where(a > b, a, b)
    np.testing.assert_array_equal(results, [a / b, a * b + c, abs(a), np.sqrt(abs(a)), *picked])


@pytest.mark.parametrize(
    ("source", "target"),
    [
        (np.uint8, np.int32),
        (np.int8, np.int64),
        (np.int32, np.uint8),
        (np.uint32, np.float64),
        (np.int32, np.float32),
        (np.float32, np.float64),
        (np.float64, np.float32),
        (np.float64, np.int32),
        (np.float32, np.uint8),
    ],
)
def test_conversions(source, target):
    @kernel
    def convert(values, results):
        store(results, 0, as_lanes(load(values, 0), target))
        store(results, 1, as_lanes(values[1], target))
        store(results, 2, lanes.as_real(load(values, 0)) / 3)

    values, results = numbers(source, WIDTH), np.zeros((3, WIDTH))
    if values.dtype.kind == "f":
        values = (abs(values) if target is np.uint8 else values) * source(25.1)
    convert(values, results)
    real = values if values.dtype.kind == "f" else values.astype(np.float32)
    converted = values.astype(target)
    assert np.array_equal(results, [converted, np.full(WIDTH, converted[1]), real / 3])


def test_masks():
    @kernel
    def inspect(mask, count, results):
        results[0], results[1] = lanes.first_lane(mask), lanes.count_lanes(mask)
        results[2] = lanes.first_lanes(count)

    results = np.zeros(3, np.int64)
    for count in 0, 1, 37, 63, 64:
        flags = np.random.default_rng(count).random(WIDTH) < 0.5
        flags[:count], flags[-1] = False, True
        inspect(mask_of(flags), count, results)
        assert list(results) == [flags.argmax(), flags.sum(), mask_of(np.arange(WIDTH) < count)]


@pytest.mark.parametrize(("dtype", "step"), [(np.uint8, 1), (np.float64, 2)])
def test_moving_lanes(dtype, step):
    @kernel
    def move(values, offsets, results):
        lanes.prefetch(values, (1 << 30, 0))
        store(results, 0, load(values, 1))
        store(results, 1, load(values, (1, 2)))
        store(results, 2, load(values, (1, np.uint32(2), 3)))
        store(results, 3, lanes.load_third(values, (1, 0, 5), 0))
        store(results, 4, lanes.load_third(values, (1, 0, 5), 2))
        store(results, 5, lanes.gather(values, (1, 1), load(offsets, 0)))
        store(results, (6, 3), 9)

    values, offsets = numbers(dtype, (4, 3, 200))[::step], numbers(np.int32, WIDTH)
    results = np.zeros((8, WIDTH), dtype)
    move(values, offsets, results)
    flat = values[1].ravel()
    moved = flat[:64], flat[400:464], flat[403:467], flat[5:197:3], flat[7:199:3]
    assert np.array_equal(results[:6], [*moved, flat[200 + offsets]])
    assert list(results[6:].ravel()) == [0] * 3 + [9] * WIDTH + [0] * 61


@pytest.mark.parametrize(
    "view",
    [lambda a: a, np.transpose, lambda a: a[::-1, 1:, ::2], lambda a: a > 30],
    ids=["contiguous", "transposed", "strided", "boolean"],
)
def test_indexing(view):
    @kernel
    def swap(values, i, j, k):
        values[i, j, k], values[1][0, 1] = values[1][0, 1], values[i, j, k]
        return values[-1, -2, 0] + values.size

    values = view(np.arange(60.0).reshape(3, 4, 5))
    expected = values.copy()
    for index in (2, 1, np.uint8(0)), (-1, -3, np.uint8(2)), (0, -1, np.uint8(1)):
        assert swap(values, *index) == swap.__wrapped__(expected, *index)
        assert np.array_equal(values, expected)


@pytest.mark.parametrize("integer", [int, np.int32])
def test_ranges(integer):
    @kernel
    def walk(start, stop, step):
        digest = 0
        for place, number in enumerate(range(start, stop, step)):
            for inner in range(number):
                digest += (place + 1) * inner + 1
        return digest

    for limits in (0, 9, 1), (2, 11, 3), (2, 12, 3), (9, 2, -1), (9, -4, -4), (5, 5, 1), (2, 9, -1):
        assert walk(*map(integer, limits)) == walk.__wrapped__(*limits)
    with pytest.raises(ValueError, match="must not be zero"):
        walk(*map(integer, (0, 1, 0)))


@pytest.mark.parametrize(("n_parts", "threads"), [(0, 2), (1, 4), (50_000, 3)])
def test_each_part_is_claimed_once(n_parts, threads):
    @kernel
    def visit(queue, visits):
        for part in claim(queue):
            visits[part] += 1

    visits = np.zeros((threads, n_parts + 1), np.int64)
    run_parts(visit, n_parts, threads, private=list(visits))
    assert list(visits.sum(axis=0)) == [1] * n_parts + [0]
