"""``pp.vss``, and its two halves."""

from typing import Any

import numpy as np
from anndata import AnnData

from .._anndata.find import columns_in_raw, data_of, raw_data
from .._anndata.names import RAW
from .._anndata.result import plan, store
from .._anndata.stored import are_own_size_factors
from .._anndata.x import in_x
from .._data.data import Data, Mask, mask_of
from .._model.apply import bind
from .._model.fit import Request, fit, fit_and_bind
from .._model.model import Model, require_model
from .._model.size_factors import Numbers, SizeFactors, one_of
from .._utils.annotated import frame
from .._utils.log import say
from .._utils.types import Array
from ..methods import Method


def vss(
    adata: AnnData,
    method: str | Method = "auto",
    *,
    experiment_key: str | None = None,
    size_factors: SizeFactors = "auto",
    multipliers: Numbers = None,
    layer: str | None = None,
    use_raw: bool = False,
    mask_obs: Mask = None,
    mask_var: Mask = None,
    key_added: str = "vss",
    set_x: bool | None = None,
    copy: bool = False,
    **options: Any,
) -> AnnData | None:
    """Learn the noise of counts or tracks, and transform them so that it is even.

    For cells, this takes the place of ``normalize_total`` and ``log1p``. It does :func:`vss_fit` and :func:`vss_apply`
    in one call.

    Parameters
    ----------
    adata
        Raw counts, or tracks, with a row for each cell, sample or track.
    method
        A name, or an object from :mod:`vss_sc.methods`. ``"auto"`` is ``"curve"`` for tracks and
        pseudo-bulks, ``"nb_matched"`` for cells, and ``"clr"`` if ``var["feature_types"]`` says "Antibody Capture".
    experiment_key
        The column of ``obs`` that says which rows are replicates. Cells need none, and nor does the result of a reader
        or of :func:`pseudobulk`.
    size_factors
        How to measure the depth that each row is divided by: ``"total"``, ``"ratio"``, ``"poscounts"`` or
        ``"background"``. You can also give your own numbers, such as spike-in reads, as an array or a column of
        ``obs``. Give ``None`` for values that are scaled already.

        The default is usually ``"total"``. It is the spike-in reads if :func:`vss_sc.io.read_tracks` counted them, and
        ``"ratio"`` for ``"deseq2"``. It is ``None`` for ``"clr"``, ``"bayat"``, fold enrichment and p-values.
    multipliers
        Use this instead of ``size_factors`` to multiply each row by a number, as ``bamCoverage --scaleFactor`` does.
        Give an array or a column of ``obs``.
    layer
        Where the input is, if not in ``X``. Counts that an earlier call moved out of ``X`` are found without it.
    use_raw
        Take the counts from ``adata.raw``, as in cellxgene's files. Depth and the fit use all its genes, and
        the layer has those of ``adata``. Later steps find the counts there.
    mask_obs, mask_var
        The rows and columns to learn from. Give booleans, or the name of a column of booleans. The others are still
        transformed, and all columns still count towards depth.
    key_added
        The name of the result, and the prefix of its columns.
    set_x
        Whether to put the result in ``X`` too, where scanpy's own steps read it. Counts that were in ``X`` move to
        ``layers["counts"]``. By default this is done for cells under the key ``"vss"``, unless the file is backed.
        Tracks, pseudo-bulks and bulk samples keep their counts in ``X``.
    copy
        Return a copy, and leave ``adata`` alone.
    **options
        Options of the method, such as ``dispersion``, ``shared`` or ``equalize``. Its class in :mod:`vss_sc.methods`
        lists them.

    Returns
    -------
    The copy, or ``None``. These slots are written, all or none:

    ``layers["vss"]``
        The stabilized values.
    ``X``, ``layers["counts"]``, ``obs["vss_in_x"]``, ``uns["log1p"]``
        With ``set_x``: a copy of those values, the counts, a record of the move, and scanpy's mark of logged data.
    ``uns["vss"]``
        The Model, for :func:`vss_sc.get.model`.
    ``obs["vss_size_factor"]``, ``obs["vss_model"]``
        The size factors, and the Model's fingerprint.
    ``obs["vss_curve"]``
        Each row's curve, if the Model has several.
    ``var["vss_mean"]``, ``var["vss_dispersion"]``
        For methods with a dispersion.
    """
    data = _counts(adata, layer, use_raw=use_raw)
    size_factors = one_of(size_factors, multipliers)
    request = Request(method, options, experiment_key, size_factors, *_masks(adata, data, mask_obs, mask_var))
    where = plan(adata, data, request.method_for(data), experiment_key, key_added, set_x=set_x, copy=copy)
    stabilizer = fit_and_bind(data, request)
    result = store(adata, data, stabilizer, where)
    _say_what_compares(stabilizer.model)
    return result


def vss_fit(
    adata: AnnData,
    method: str | Method = "auto",
    *,
    experiment_key: str | None = None,
    size_factors: SizeFactors = "auto",
    multipliers: Numbers = None,
    layer: str | None = None,
    use_raw: bool = False,
    mask_obs: Mask = None,
    mask_var: Mask = None,
    **options: Any,
) -> Model:
    """Learn a transform and return it as a Model, without changing ``adata``.

    The parameters are those of :func:`vss`.
    """
    data = _counts(adata, layer, use_raw=use_raw)
    size_factors = one_of(size_factors, multipliers)
    model = fit(data, Request(method, options, experiment_key, size_factors, *_masks(adata, data, mask_obs, mask_var)))
    _say_what_compares(model)
    return model


def vss_apply(
    adata: AnnData,
    model: Model,
    *,
    experiment_key: str | None = None,
    experiment: str | None = None,
    size_factors: SizeFactors = "auto",
    multipliers: Numbers = None,
    layer: str | None = None,
    use_raw: bool = False,
    key_added: str = "vss",
    set_x: bool | None = None,
    copy: bool = False,
) -> AnnData | None:
    """Transform data with a fitted Model, and write the slots that :func:`vss` lists.

    Use this to put new samples on the scale of earlier ones. Genes are matched by name. If some of the Model's genes
    are missing, the measure of depth allows for that.

    Parameters
    ----------
    adata, layer, use_raw, key_added, set_x, copy
        As for :func:`vss`.
    model
        From :func:`vss_fit`, :func:`vss_sc.get.model` or :func:`vss_sc.load_model`.
    experiment_key
        The column of ``obs`` that says which curve each row takes; by default the one used in the fit.
    experiment
        The name of one curve to use for all rows.
    size_factors, multipliers
        By default, depth is measured as it was in the fit. If you gave the fit your own numbers, give them for these
        rows too, in the same units. With any other Model, your numbers are used as they are, so 1 must mean the typical
        depth of the fit.
    """
    model, data = require_model(model), _counts(adata, layer, use_raw=use_raw)
    if set_x is None and model.method == "nb_matched" and "gain" not in model.learned.numbers and not in_x(adata):
        say("This Model is older than the values in log units that scanpy expects, so X keeps the counts. See set_x.")
        set_x = False
    where = plan(adata, data, model.recipe, experiment_key or model.experiment_key, key_added, set_x=set_x, copy=copy)
    size_factors = one_of(size_factors, multipliers)
    own = are_own_size_factors(data.obs, model, size_factors)
    stabilizer = bind(
        model, data, experiment_key=experiment_key, experiment=experiment, size_factors=size_factors, are_its_own=own
    )
    result = store(adata, data, stabilizer, where)
    if model.signal:
        say(stabilizer.comparable)
    return result


def _say_what_compares(model: Model) -> None:
    if model.signal:
        say(model.comparable)


def _counts(adata: AnnData, layer: str | None, *, use_raw: bool) -> Data:
    """The input. Of ``raw`` it is all columns, since depth is that of the whole cell."""
    if use_raw and layer is not None:
        raise ValueError(f"use_raw=True (--use-raw) and layer={layer!r} name two places for the counts. Give one.")
    if use_raw or (data := data_of(adata, layer)).layer == RAW:
        return raw_data(adata)
    return data


def _masks(adata: AnnData, data: Data, mask_obs: Mask, mask_var: Mask) -> tuple[Array | None, Array | None]:
    chosen = mask_of(mask_var, frame(adata.var), "var")
    if chosen is not None and data.layer == RAW and (columns := columns_in_raw(adata)) is not None:
        chosen = np.isin(np.arange(data.matrix.shape[1]), columns[chosen])
    return mask_of(mask_obs, data.obs, "obs"), chosen
