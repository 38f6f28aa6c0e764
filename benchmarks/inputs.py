"""Inputs for the benchmarks. Large ones are made once, in VSS_SC_SCRATCH (about 10 GB)."""

import functools
import os
import tempfile
from pathlib import Path

import anndata as ad
import numpy as np
import pandas as pd
from scipy import sparse

import vss_sc as vs
from vss_sc._data.bins import Grid
from vss_sc._utils.atomic import replacing
from vss_sc.io._tracks.write import write_all

SCRATCH = Path(os.environ.get("VSS_SC_SCRATCH", Path(tempfile.gettempdir()) / "vss_sc_benchmarks"))
MEGABASES = "248 242 198 190 181 171 159 145 138 134 135 133 114 107 102 90 83 80 59 64 47 51 156 57"
NAMES = [f"chr{name}" for name in [*range(1, 23), "X", "Y"]]
GENOME = {name: int(size) * 10**6 + 1234 for name, size in zip(NAMES, MEGABASES.split(), strict=True)}


def real_folder():
    if "VSS_SC_DATA" not in os.environ:
        raise SystemExit("Set VSS_SC_DATA to the folder of real data sets; CONTRIBUTING.md lists them.")
    return Path(os.environ["VSS_SC_DATA"])


def real(name):
    return ad.read_h5ad(next(real_folder().glob(f"*/{name}.h5ad")))


def made_once(suffix):
    """Turn ``make(path, *arguments)`` into a function from the arguments to the finished path."""

    def decorate(make):
        @functools.wraps(make)
        def path_of(*arguments):
            path = SCRATCH / f"{'_'.join([make.__name__, *map(str, arguments)])}{suffix}"
            if not path.exists():
                SCRATCH.mkdir(parents=True, exist_ok=True)
                with replacing(path) as draft:
                    make(draft, *arguments)
            return path

        return path_of

    return decorate


def thinned(adata, keep, rng):
    result = adata.copy()
    result.X.data = rng.binomial(result.X.data.astype(np.int64), keep).astype(np.float32)
    result.X.eliminate_zeros()
    return result


def _stack(n_cells, seed):
    source, rng = real("zheng_sorted_pbmc"), np.random.default_rng(seed)
    stack = ad.concat([thinned(source, 0.8, rng) for _ in range(-(-n_cells // source.n_obs))], index_unique="-")[
        :n_cells
    ].copy()
    stack.obs["donor"] = pd.Categorical(rng.choice([*"abcd"], n_cells))
    return stack


@made_once(".h5ad")
def cells_file(path, n_cells):
    _stack(n_cells, 0).write_h5ad(path)


def cells(n_cells):
    return ad.read_h5ad(cells_file(n_cells))


@made_once(".zarr")
def atlas(path, n_cells):
    import dask
    import dask.array as da

    def part(seed):
        x = _stack(20_000, seed).X
        return sparse.csr_matrix((x.data, x.indices, x.indptr), (20_000, 20_000))

    meta = sparse.csr_matrix((0, 0), dtype=np.float32)
    parts = [
        da.from_delayed(dask.delayed(part)(seed), (20_000, 20_000), meta=meta) for seed in range(n_cells // 20_000)
    ]
    ad.AnnData(da.concatenate(parts)).write_zarr(path)


@made_once(".h5ad")
def peaks_file(path, n_cells):
    rng, rows = np.random.default_rng(0), []
    weights = np.cumsum(rng.lognormal(0, 1, (8, 500_000)) * rng.lognormal(0, 1, 500_000), axis=1)
    for depth in rng.lognormal(np.log(2500), 0.5, n_cells).astype(int):
        own = weights[rng.integers(8)]
        rows.append(
            np.unique(np.searchsorted(own, np.sort(rng.random(depth)) * own[-1]).astype(np.int32), return_counts=True)
        )
    indices, data = (
        np.concatenate([row[i] for row in rows], dtype=dtype, casting="unsafe")
        for i, dtype in enumerate((np.int32, np.float32))
    )
    ad.AnnData(
        sparse.csr_matrix((data, indices, np.cumsum([0] + [len(row[0]) for row in rows])), (n_cells, 500_000))
    ).write_h5ad(path)


def many_tracks(n_experiments, n_replicates, n_bins):
    parts = {f"e{i}": vs.datasets.simulate_tracks(n_bins, n_replicates, rng=i) for i in range(n_experiments)}
    obs = pd.DataFrame({"experiment": np.repeat([*parts], n_replicates)}).rename(index=str)
    return ad.AnnData(np.vstack([part.X for part in parts.values()]), obs=obs, var=parts["e0"].var)


def two_conditions(n_bins):
    tracks = vs.datasets.simulate_tracks(n_bins, 4, background=5, depths=[1, 1.5, 2, 1], n_chroms=24)
    tracks.obs["experiment"] = list("aabb")
    return tracks


@made_once(".bw")
def bigwig(path, replicate):
    """A whole genome at 25 bp, with about 75 million intervals."""
    mean = np.repeat(vs.datasets.simulate_tracks(2**17, background=0.5).var["true_mean"].to_numpy(), 2)
    rng = np.random.default_rng(replicate)

    def window(_, columns):
        return rng.poisson(mean[: columns.stop - columns.start])[None]

    write_all({path: np.zeros(1, int)}, "bigwig", window, Grid(GENOME, 25), GENOME, forkable=False)


def _positions(n, seed):
    rng = np.random.default_rng(seed)
    for chrom, size in GENOME.items():
        yield chrom, np.sort(rng.integers(1, size - 1000, n * size // sum(GENOME.values()))), rng


def _sequences(n, length, rng):
    return np.frombuffer(b"ACGT", "S1")[rng.integers(4, size=(n, length))].view(f"S{length}").ravel()


def _append(file, columns):
    import pyarrow as pa
    from pyarrow import csv

    n = max(len(column) for column in columns if not isinstance(column, str))
    table = pa.table({str(i): pa.repeat(c, n) if isinstance(c, str) else c for i, c in enumerate(columns)})
    csv.write_csv(table, file, csv.WriteOptions(include_header=False, delimiter="\t", quoting_style="none"))


@made_once(".bam")
def bam(path, replicate):
    """Ten million single reads of 50 bases."""
    import pysam

    with (sam := path.with_suffix(".sam")).open("wb") as file:
        file.write(
            ("@HD\tVN:1.6\tSO:coordinate\n" + "".join(f"@SQ\tSN:{c}\tLN:{n}\n" for c, n in GENOME.items())).encode()
        )
        for chrom, start, rng in _positions(10**7, replicate):
            bases = _sequences(len(start), 50, rng)
            flag = 16 * rng.integers(2, size=len(start))
            _append(file, [start, flag, chrom, start, "60", "50M", "*", "0", "0", bases, "I" * 50])
    pysam.view("-b", "-1", "-o", str(path), str(sam), catch_stdout=False)


def barcodes():
    return _sequences(10_000, 16, np.random.default_rng(0)).astype(str)


@made_once(".fragments.tsv.gz")
def fragments(path, n_lines):
    import pysam

    names = np.char.add(barcodes(), "-1").astype("S")
    with (text := path.with_suffix(".tsv")).open("wb") as file:
        for chrom, start, rng in _positions(n_lines, 0):
            _append(file, [chrom, start, start + rng.integers(50, 600, len(start)), rng.choice(names, len(start)), "1"])
    pysam.tabix_compress(str(text), str(path))
