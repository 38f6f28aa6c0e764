"""Sums of cells, and ATAC insertions as fragments."""

from collections.abc import Sequence

import numpy as np
from anndata import AnnData

from .._anndata import write
from .._anndata.find import data_of, result_columns
from .._blocks import Block
from .._data.data import DESIGN_SLOT
from .._data.grouping import group_cells, with_depth
from .._model import checks
from .._stats.summaries.columns import group_sums
from .._stats.summaries.rows import row_stats
from .._utils.annotated import make_actual
from .._utils.memory import require_memory
from .._utils.types import Array, Seed


def pseudobulk(
    adata: AnnData,
    groupby: str | Sequence[str],
    *,
    sample_key: str | None = None,
    min_cells: int = 10,
    layer: str | None = None,
    rng: Seed = 0,
) -> AnnData:
    """Sum the RNA or ATAC counts of the cells of each group in each sample.

    You can pass the result to :func:`vss` with no options, or to PyDESeq2.

    Parameters
    ----------
    adata
        Raw counts. Cells without a label are left out, with a warning.
    groupby
        One or more columns of ``obs``, such as the cell type.
    sample_key
        The column of ``obs`` with the donor or sample; a group's samples are its replicates. Without
        it, each group is split at random in two, which understates biological noise.
    min_cells
        A group is left out of a sample in which it has fewer cells than this.
    layer
        Where the counts are, if not in ``X``.
    rng
        The seed of the split.

    Returns
    -------
    A dense row for each group and sample that exists. ``obs`` has those columns, ``n_cells``, ``depth``, and every
    other column that is the same for all the cells of a row, such as a sample's condition.
    """
    data = data_of(adata, layer)
    row, obs, recorded = group_cells(data.obs, groupby, sample_key, min_cells, rng, ignored=result_columns(adata))
    n_bytes = 8 * len(obs) * adata.n_vars
    require_memory(3 * n_bytes, f"A pseudo-bulk of {len(obs):,} rows", "Use a coarser groupby.")
    rows = row_stats(data.matrix)
    checks.check_counts(data, rows)
    checks.check_complete(data, rows, "pseudobulk")
    checks.report_insertions(data)
    sums = group_sums(data.matrix, row, row >= 0)
    values = np.array([sums.pop(i) for i in range(len(obs))])
    dtype = data.matrix.float_type if rows.has_fractions.any() else np.int32 if values.max() < 2**31 else np.int64
    values, obs = with_depth(values.astype(dtype), obs)
    assert data.var is not None
    uns = {DESIGN_SLOT: recorded} | {key: adata.uns[key] for key in ["chrom_sizes"] if key in adata.uns}
    var = data.var.drop(
        columns=["highly_variable", "means", "dispersions", "dispersions_norm", "pca_mean", *result_columns(adata)],
        errors="ignore",
    )
    return AnnData(values, obs=obs, var=var, uns=uns)


def count_fragments(adata: AnnData, *, layer: str | None = None) -> None:
    """Turn scATAC insertion counts into fragment counts, by halving them and rounding up.

    This changes ``X``, or ``layer`` if you name one. The insertions are kept as ``layers["insertions"]``. Insertion
    counts have more 2s than 1s. Other counts are refused, so that nothing is halved twice.
    """
    data = data_of(adata, layer)
    if "insertions" in adata.layers:
        raise ValueError(
            "adata.layers['insertions'] exists, so these are fragment counts already. There is nothing to do."
        )
    if adata.isbacked and data.layer is None:
        raise ValueError(
            "This would overwrite X in the backed file. Call .to_memory() first, or open it with read_lazy."
        )
    rows = row_stats(data.matrix)
    checks.check_counts(data, rows)
    if not checks.look_like_insertions(data):
        raise ValueError(f"{data.place} has more 1s than 2s, so it counts fragments already. Use it as it is.")

    def halve(block: Block, out: Array) -> None:
        out[:] = np.ceil(block.data / 2)

    fragments = data.matrix.map(halve, data.matrix.dtype)
    make_actual(adata)  # or the insertions would be kept as a view of the parent's
    if data.layer is None:
        write.write(adata, {"layers": {"insertions": adata.X}}, fragments)
    else:
        write.write(adata, {"layers": {"insertions": adata.layers[data.layer], data.layer: fragments}})
