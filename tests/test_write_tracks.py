import anndata as ad
import numpy as np
import pandas as pd
import pyBigWig
import pytest
from helpers import dense, stabilized

import vss_sc as vs
from vss_sc.io import write_tracks
from vss_sc.io._formats.bigwig import by_pybigtools, library
from vss_sc.io._tracks import write


def bins(*rows, values):
    var = pd.DataFrame(rows, columns=["chrom", "start", "end"], index=[*map(str, range(len(rows)))])
    return ad.AnnData(np.atleast_2d(values), var=var)


def test_bigwigs_read_back_equal_in_another_library(tracks, tmp_path, container):
    held, folder = container(tracks), tmp_path / "out"
    vs.pp.vss(held, experiment_key="experiment")
    for path, row in zip(write_tracks(held, folder).values(), dense(held.layers["vss"]), strict=True):
        with pyBigWig.open(str(path)) as bigwig:
            assert bigwig.header()["nLevels"] > 0
            start, end, value = np.array(bigwig.intervals("chr1") + bigwig.intervals("chr2")).T
        np.testing.assert_array_equal(np.repeat(value, ((end - start) // 200).astype(int)), row)


@pytest.mark.parametrize("batch", [1, 2, 100])
def test_regions_are_sorted_runs_merged_and_nan_left_out(tmp_path, batch, monkeypatch):
    monkeypatch.setattr(write, "_BINS_A_BATCH", batch)
    rows = ("chr2", 0, 5), ("chr1", 10, 20), ("chr1", 0, 10), ("chr1", 30, 40), ("chr1", 40, 50), ("chr1", 20, 25)
    (path,) = write_tracks(bins(*rows, values=[7, 1, 1, 1, np.nan, 1]), tmp_path, key=None, format="bedgraph").values()
    assert path.read_text() == "chr1\t0\t25\t1\nchr1\t30\t40\t1\nchr2\t0\t5\t7\n"


def test_integers_and_any_chromosome_order_make_a_valid_bigwig(tmp_path):
    tracks = bins(("chr2", 0, 5), ("chr10", 0, 5), ("chr1", 0, 5), values=[2, 10, 1])
    (path,) = write_tracks(tracks, tmp_path, key=None, chrom_sizes={"chr2": 90, "chr1": 80, "chr10": 70}).values()
    with pyBigWig.open(str(path)) as bigwig:
        assert {chrom: (size, *bigwig.values(chrom, 0, 1)) for chrom, size in bigwig.chroms().items()} == {
            "chr1": (80, 1),
            "chr10": (70, 10),
            "chr2": (90, 2),
        }


def test_groups_are_averaged(tracks, tmp_path):
    fitted = stabilized(tracks, "curve")
    back = vs.io.read_tracks(write_tracks(fitted, tmp_path, groupby="experiment")["simulated"], bin_size=200)
    np.testing.assert_allclose(back.X[0], fitted.layers["vss"].mean(axis=0), rtol=1e-6)


def test_file_names_are_safe_and_unique(tmp_path):
    tracks = bins(("chr1", 0, 5), values=np.ones((6, 1)))
    tracks.obs_names = ["CD4+/CD25 T", "cd4+ cd25/t", "../../up", "..", "NUL", "é" * 400]
    with pytest.warns(UserWarning, match="'NUL' as '_NUL'"):
        paths = write_tracks(tracks, tmp_path, key=None)
    assert sorted(paths.values()) == sorted(tmp_path.iterdir())
    assert [path.name for path in paths.values()][:5] == [
        "CD4+_CD25_T.bw",
        "cd4+_cd25_t-2.bw",
        "up.bw",
        "track.bw",
        "_NUL.bw",
    ]


@pytest.mark.parametrize(
    ("rows", "values", "options", "message"),
    [
        ([("chr1", 0, 9), ("chr1", 5, 20)], [1, 2], {}, "overlap at chr1:5"),
        ([("chr1", 0, 9)], [1], {"chrom_sizes": {"chr1": 5}}, "past its length"),
        ([("chr1", 0, 9)], [1], {"chrom_sizes": {"1": 50}}, "lacks 'chr1'"),
        ([("chr1", 0, 9)], [[1], [np.inf]], {}, "infinite"),
        ([("chr1", 0, 9)], [[1], [np.nan]], {}, "NaN in every bin"),
    ],
)
def test_a_refusal_leaves_no_file(tmp_path, rows, values, options, message):
    with pytest.raises(ValueError, match=message):
        write_tracks(bins(*rows, values=values), tmp_path, key=None, **options)
    assert not [*tmp_path.iterdir()]


def test_nothing_is_replaced_unasked(tracks, tmp_path):
    write_tracks(tracks, tmp_path, key=None)
    with pytest.raises(FileExistsError, match="overwrite=True"):
        write_tracks(tracks, tmp_path, key=None)
    assert len(write_tracks(tracks, tmp_path, key=None, overwrite=True)) == len([*tmp_path.iterdir()])


def test_worker_processes_read_and_write_the_same(tmp_path):
    tracks = vs.datasets.simulate_tracks(1_100_000)
    vs.settings.n_threads = 2
    paths = write_tracks(tracks, tmp_path, key=None)
    np.testing.assert_array_equal(vs.io.read_tracks([*paths.values()], bin_size=200).X, tracks.X)


@pytest.mark.parametrize("batch", [700, 20_000])
def test_a_bigwig_of_busy_quiet_and_missing_stretches_has_every_bin(tmp_path, batch, monkeypatch):
    monkeypatch.setattr(write, "_BINS_A_BATCH", batch)
    tracks, rng = vs.datasets.simulate_tracks(200_000, 1), np.random.default_rng(0)
    tracks.X = rng.poisson(np.repeat(rng.choice([0, 0.05, 5, 50], 20), 10_000))[None].astype(np.float32)
    tracks.X[0, rng.integers(200_000, size=5)] = np.nan
    (path,) = write_tracks(tracks, tmp_path, key=None).values()
    with pyBigWig.open(str(path)) as bigwig:
        found = [bigwig.values(chrom, 0, -1, numpy=True)[::100] for chrom in ("chr1", "chr2")]
    np.testing.assert_array_equal(np.concatenate(found), np.repeat(tracks.X[0], 2))
    np.testing.assert_array_equal(vs.io.read_tracks(path, bin_size=200).X, tracks.X)


def test_a_chromosome_of_three_billion_bases_is_read_whole_or_refused(tmp_path):
    tracks = bins(*(("chr1", i * 10**8, (i + 1) * 10**8) for i in range(30)), values=np.arange(1, 31))
    (path,) = write_tracks(tracks, tmp_path, key=None).values()
    if library is by_pybigtools:
        with pytest.raises(ValueError, match=r"chr1 is longer.*Python 3\.14"):
            vs.io.read_tracks(path, bin_size=10**8)
    else:
        np.testing.assert_array_equal(vs.io.read_tracks(path, bin_size=10**8).X, tracks.X)
        np.testing.assert_array_equal(vs.io.read_tracks(path, regions=tracks.var[20:]).X, tracks.X[:, 20:])


def test_a_chromosome_too_long_for_a_bigwig_is_refused(tmp_path):
    with pytest.raises(ValueError, match="chr1 is longer than the 4,294,967,295"):
        write_tracks(bins(("chr1", 0, 2**32), values=[1]), tmp_path, key=None)
