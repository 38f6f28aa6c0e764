"""Which transform suits the data: one call."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData

from .._anndata import write
from .._anndata.find import data_of
from .._data.data import Data
from .._data.design import experiment_key_of
from .._data.grouping import unique_names
from .._utils.log import info
from .._utils.types import Seed
from ..methods import Method
from ..methods._table import resolve
from ..metrics._trials import SCANPY, Route, route_of
from ._compare_cells import compare_cells
from ._compare_tracks import compare_tracks
from ._recommend import call_for, changed_options, recommend
from ._samples.quality import assess

type Methods = Sequence[str | Method] | Mapping[str, str | Method] | None
FOR_CELLS = ("log1p", "asinh", "anscombe", "nb_asinh", "nb_matched", "pearson")
FOR_TRACKS = ("none", "log1p", "asinh", "anscombe_poisson", "bayat", "curve")


def compare(
    adata: AnnData,
    methods: Methods = None,
    *,
    experiment_key: str | None = None,
    label_key: str | None = None,
    layer: str | None = None,
    size_factors: str | None = "auto",
    n_seeds: int = 3,
    key_added: str = "vss_compare",
    rng: Seed = 0,
) -> pd.DataFrame:
    """Score several transforms on your data, and recommend one.

    Cells are scored on a sample of at most 5,000, with ``n_seeds`` random thinnings, by the PCs that :func:`pca`
    gives after each method. The row ``"scanpy"`` is scanpy's usual path, for comparison. Replicated tracks are
    scored held out, on four splits of at most two million bins, as the median over experiments.

    Parameters
    ----------
    adata
        Raw counts, or replicated tracks.
    methods
        Names, method objects, or a mapping from labels to either. By default, six common choices.
    experiment_key
        The column of ``obs`` that replicates share. Cells need none.
    label_key
        A column of ``obs`` with known cell types, for ``label_purity`` and to colour plots.
    layer
        Where the input is, if not in ``X``.
    size_factors
        For cells, as in :func:`vss_sc.metrics.depth_leakage`. For tracks, ``"auto"`` scales every
        method's input alike, ``"bayat"``'s too.
    n_seeds
        How many times the cells are thinned at random. More runs give steadier scores.
    key_added
        The slot in ``uns``.
    rng
        The seed.

    Returns
    -------
    A row for each method: each metric, its SD over seeds or splits (``_sd``), the ``seconds`` to fit and apply,
    and whether it is ``recommended``. Several are, where there is no clear difference. The verdict in
    words, which for cells names the calls to make, is ``table.attrs["recommendation"]``. Table, verdict and what the
    plots need go to ``uns["vss_compare"]``.
    """
    data = data_of(adata, layer)
    write.check_free(adata, key_added)
    table, record = compare_data(data, methods, experiment_key, label_key, size_factors, n_seeds, rng)
    if record["kind"] == "tracks":
        record["quality"] = assess(data, experiment_key).to_record()
    write.write(adata, {"uns": {key_added: record}})
    return table


def compare_data(
    data: Data,
    methods: Methods,
    experiment_key: str | None,
    label_key: str | None,
    size_factors: str | None,
    n_seeds: int,
    rng: Seed,
) -> tuple[pd.DataFrame, dict[str, Any]]:
    """The table, and the entry for ``uns``."""
    key = experiment_key_of(data, experiment_key)
    if n_seeds < 2:
        raise ValueError(f"n_seeds={n_seeds} leaves no way to tell a difference from chance. Use 2 or more.")
    chosen = _labelled(methods if methods is not None else FOR_CELLS if key is None else FOR_TRACKS, data, key)
    if key is None:
        runs, record = compare_cells(data, chosen, label_key, size_factors, n_seeds, np.random.default_rng(rng))
    else:
        only_methods = {label: method for label, method in chosen.items() if isinstance(method, Method)}
        runs, record = compare_tracks(data, only_methods, key, size_factors)
    by_method = runs.groupby("method", sort=False)
    table = pd.DataFrame(index=pd.Index([*chosen], dtype=object, name="method"))
    for metric in runs.columns.drop(["method", "seconds"]):
        with np.errstate(invalid="ignore"):  # a likelihood can be −∞
            table[metric], table[f"{metric}_sd"] = by_method[metric].mean(), by_method[metric].std()
    table["seconds"] = by_method["seconds"].min()
    best, verdict = recommend(table, record.get("by_experiment"))
    if key is None:
        layer = None if data.was_moved else data.layer
        verdict += " " + call_for([chosen[label] for label in best], layer, size_factors)
    if data.recorded.get("artificial", False):
        verdict += " The replicates are artificial, so this judges sampling noise only."
    table["recommended"] = table.index.isin(best)
    info(verdict)
    record |= {"table": table.copy(), "recommendation": verdict}
    table.attrs["recommendation"] = verdict
    return table, record


def _labelled(
    methods: Sequence[str | Method] | Mapping[str, str | Method], data: Data, key: str | None
) -> dict[str, Route]:
    """Each method under its label. For cells, scanpy's path is the last unless it was given a place."""
    if isinstance(methods, str | Method) or not len(methods):
        raise ValueError(f"methods must list at least one method, as in ['log1p', 'nb_matched'], not {methods!r}.")
    routes = [
        route_of(method, {}, data) if key is None else resolve(method, {}, data, key)
        for method in (methods.values() if isinstance(methods, Mapping) else methods)
    ]
    names = [*map(str, methods)] if isinstance(methods, Mapping) else [*map(_label, routes)]
    if key is None and SCANPY not in routes:
        names, routes = [*names, SCANPY], [*routes, SCANPY]
    return dict(zip(unique_names(names), routes, strict=True))


def _label(route: Route) -> str:
    if not isinstance(route, Method):
        return route
    changed = ", ".join(f"{name}={value}" for name, value in changed_options(route).items())
    return f"{route.name}({changed})" if changed else route.name
