"""Quick routines, held to the plain way of getting the same answer."""

import time

import numpy as np
import pytest
from scipy.spatial import distance

import vss_sc as vs
from vss_sc._blocks import in_threads
from vss_sc._stats.pca.neighbours import nearest
from vss_sc._stats.summaries.tracks import _highest


@pytest.fixture(params=[1, 2, 5])
def n_threads(request, monkeypatch):
    monkeypatch.setattr(vs.settings, "n_threads", request.param)


@pytest.mark.usefixtures("n_threads")
def test_threads_keep_the_order_and_may_be_nested():
    def row(i):
        time.sleep(0.001 * (i % 3))
        return [*in_threads(lambda j: i * j, range(9))]

    assert [*in_threads(row, range(20))] == np.outer(range(20), range(9)).tolist()


@pytest.mark.usefixtures("n_threads")
def test_threads_raise_the_first_error_and_leave_nothing_running():
    running, seen = set(), []

    def work(i):
        running.add(i)
        time.sleep(0.02 if i == 3 else 0.002)
        running.remove(i)
        if i >= 3:
            raise ValueError(f"item {i}")
        return i

    with pytest.raises(ValueError, match="item 3"):
        seen.extend(in_threads(work, range(50)))
    assert (seen, running) == ([0, 1, 2], set())


@pytest.mark.parametrize(("n", "k"), [(1500, 15), (4, 15)])
def test_nearest_neighbours_are_those_of_all_distances(n, k):
    points = np.random.default_rng(0).normal(1e4, 1, (n, 10))  # so far out that float32 would lose them
    apart = distance.cdist(points, points) + np.diag(np.full(n, np.inf))
    found = np.sort(np.take_along_axis(apart, nearest(points, k), axis=1))
    np.testing.assert_allclose(found, np.sort(apart)[:, : min(k, n - 1)], rtol=1e-5)


@pytest.mark.parametrize("mean", [0, 0.001, 1, 1000])
@pytest.mark.parametrize("n", [0, 1, 37, 5000, 6000])
def test_the_highest_values_are_those_of_a_sort(mean, n):
    values = np.random.default_rng(0).poisson(mean, 5000).astype(float)
    places = _highest(values, n)
    assert len(set(places)) == len(places)
    assert sorted(values[places], reverse=True) == sorted(values, reverse=True)[:n]
