"""The graph routines of a cut, against SciPy and against trying every subset."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from scipy.sparse import csr_array
from scipy.sparse.csgraph import dijkstra, laplacian, maximum_flow

from segment.cutout.graph import (
    arc_graph,
    min_cut,
    shortest_distances,
    solve_laplacian,
    sum_with_neighbors,
)

seeds = st.integers(0, 10_000)


def random_graph(rng, n_nodes):
    ends = np.array(np.nonzero(np.triu(rng.random((n_nodes, n_nodes)) < 4 / n_nodes, 1)))
    return ends, arc_graph(ends, n_nodes)


def as_matrix(ends, values, n_nodes):
    matrix = np.zeros((n_nodes, n_nodes), values.dtype)
    matrix[tuple(ends)] = values
    return matrix + matrix.T


@given(seeds, st.integers(1, 10))
def test_the_cut_is_the_smallest_of_the_best_subsets(seed, n_nodes):
    rng = np.random.default_rng(seed)
    (a, b), graph = random_graph(rng, n_nodes)
    gains, costs = rng.integers(-6, 7, n_nodes) / 4, rng.integers(0, 5, len(a)) / 4
    subsets = (np.arange(2**n_nodes)[:, None] >> np.arange(n_nodes) & 1).astype(bool)
    profits = subsets @ gains - (subsets[:, a] != subsets[:, b]) @ costs
    best = subsets[profits == profits.max()].all(axis=0)
    assert np.array_equal(min_cut(graph, gains, costs), best)


@given(seeds, st.integers(20, 300), st.sampled_from([3, 30, 300]))
def test_the_cut_costs_as_much_as_the_maximum_flow(seed, n_nodes, most):
    rng = np.random.default_rng(seed)
    ends, graph = random_graph(rng, n_nodes)
    gains, costs = rng.integers(-most, most + 1, n_nodes), rng.integers(0, 30, ends.shape[1])
    residual = np.pad(as_matrix(ends, costs, n_nodes), (0, 2)).astype(np.int32)
    residual[n_nodes, :n_nodes], residual[:n_nodes, n_nodes + 1] = gains.clip(0), (-gains).clip(0)
    side = np.append(min_cut(graph, gains * 1.0, costs * 1.0), [True, False])
    flow = maximum_flow(csr_array(residual), n_nodes, n_nodes + 1).flow_value
    assert residual[side][:, ~side].sum() == flow


def test_infinite_gains_fix_a_node():
    graph = arc_graph(np.array([[0, 1], [1, 2]]), 3)
    cut = min_cut(graph, np.array([np.inf, 0, -np.inf]), np.array([2e6, 1e6]))
    assert cut.tolist() == [True, True, False]


@given(seeds, st.integers(1, 60))
def test_paths_walks_and_sums(seed, n_nodes):
    rng = np.random.default_rng(seed)
    ends, graph = random_graph(rng, n_nodes)
    values, sources = rng.random(ends.shape[1]) + 0.01, np.arange(n_nodes) % 9 == 0
    matrix = as_matrix(ends, values, n_nodes)
    shortest = dijkstra(matrix, indices=np.flatnonzero(sources), min_only=True)
    np.testing.assert_allclose(shortest_distances(graph, values, sources), shortest)

    leaks, inflows = rng.random((2, n_nodes)) + 0.01
    levels = np.linalg.solve(laplacian(matrix) + np.diag(leaks), inflows)
    np.testing.assert_allclose(solve_laplacian(ends, values, leaks, inflows), levels)

    rows = rng.random((n_nodes, 5), np.float32)
    np.testing.assert_allclose(sum_with_neighbors(graph, rows), rows + (matrix > 0) @ rows, 1e-5)
