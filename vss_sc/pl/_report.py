"""One HTML page: the quality of tracks, and a comparison of methods."""

from __future__ import annotations

import base64
import io
from collections.abc import Iterator
from importlib.resources import files
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData
from matplotlib import pyplot as plt
from matplotlib.axes import Axes

from .._model.model import Model
from .._utils.annotated import frame
from .._utils.atomic import replacing
from ..io._formats.stream import PathLike
from ..tl._samples.findings import PROBLEMS
from ..tl._samples.quality import Quality
from ._common import comparison_of
from ._comparison import TITLES, colouring, draw_levels, draw_pca, draw_table
from ._curves import curves
from ._genes import draw_compared_mean_sd
from ._samples import draw_agreement

_STYLES = {
    "depth": ",.0f",
    "size_factor": ".3f",
    "enrichment": ".1f",
    "agreement": "z.2f",
    "noise": ".1f",
    "steady_gap": ".0%",
}
_MEANINGS = {
    "depth_leakage": (
        "Half of the cells were thinned to a third of their counts. This is the AUC with which the PCs tell which. "
        "At 0.5 they cannot tell, and at 1 depth alone separates the cells."
    ),
    "heldout_gain": (
        "Each count was split in two. This is how well neighbours in one half predict the other, in nats per 1,000 "
        "molecules. Compare it between methods, not between data sets."
    ),
    "neighbor_consistency": (
        "The share of neighbours on which two halves of the genes agree, from 0 to 1. Leaked depth raises it."
    ),
    "label_purity": "The share of a cell's neighbours that have its label after the thinning, from 0 to 1.",
    "sd_spread": (
        "The noise between replicates at the noisiest signal level, over that at the quietest. At 1 it is perfectly "
        "even, and at 2 some levels are twice as noisy as others."
    ),
    "variance_instability": (
        "Bayat and Libbrecht's measure of unevenness, which the background dominates. At 0 the noise is even."
    ),
    "log_likelihood": (
        "The density of one replicate about another, under the noise that the transform assumes. It has no fixed "
        "scale, so compare it between methods."
    ),
    "log_likelihood_rescaled": "The same after fitting one constant, so that units do not count.",
}


def report(adata: AnnData, path: PathLike, key: str = "vss_compare") -> None:
    """Write the comparison of :func:`vss_sc.tl.compare` as one self-contained HTML file.

    It opens with what was found and what to do. For tracks, that is the check of :func:`vss_sc.tl.replicate_qc`.
    """
    record = comparison_of(adata, key)
    label_key = record.get("label_key")
    labels = colouring(adata, record, str(label_key)) if label_key in adata.obs.columns else None
    quality = Quality.from_record(record["quality"]) if "quality" in record else None
    write_report(path, record, quality=quality, labels=labels, colours=adata.uns.get(f"{label_key}_colors"))


def write_report(
    path: PathLike,
    record: dict[str, Any] | None,
    *,
    quality: Quality | None = None,
    model: Model | None = None,
    labels: pd.Series[Any] | None = None,
    colours: Any = None,
    contents: pd.DataFrame | None = None,
    failure: str | None = None,
) -> None:
    """A page of whichever are given: the quality of tracks, a comparison, and a Model's curves.

    ``contents`` lists the tracks that were written, and ``failure`` says why there is no comparison.
    """
    import jinja2

    table = pd.DataFrame() if record is None else record["table"]
    metrics = [name for name in TITLES if name in table]
    with plt.ioff():
        figures = [(title, caption, _png(axes)) for title, caption, axes in _figures(record, model, labels, colours)]
        has_heatmap = quality is not None and np.isfinite(quality.agreement).sum() > 1
        heatmap = _png(draw_agreement(quality)) if quality is not None and has_heatmap else None
    template = jinja2.Environment(autoescape=True).from_string(
        files(__package__).joinpath("report.html").read_text("utf-8")
    )
    rows = [
        (name, row["recommended"], [_cell(row, metric) for metric in metrics], row["seconds"])
        for name, row in table.iterrows()
    ]
    headings = [(TITLES[name].split("\n"), _MEANINGS[name]) for name in metrics]
    written = [] if contents is None else [*contents.itertuples(index=False)]
    page = template.render(
        record=record,
        model=model,
        metrics=headings,
        rows=rows,
        figures=figures,
        written=written,
        failure=failure,
        quality=quality,
        heatmap=heatmap,
        problems=PROBLEMS,
        tracks=[] if quality is None else _track_rows(quality),
        spreads=_spreads(record),
    )
    with replacing(path) as draft:
        draft.write_text(page, encoding="utf-8")


def _figures(
    record: dict[str, Any] | None, model: Model | None, labels: pd.Series[Any] | None, colours: Any
) -> Iterator[tuple[str, str, list[Axes]]]:
    if record is not None and record["table"]["recommended"].any():
        yield (
            "The scores",
            "Recommended methods are blue. Bars show one SD over runs: where they overlap, the difference may be "
            "chance.",
            draw_table(record),
        )
    if record is not None and record["kind"] == "tracks" and record["table"]["sd_spread"].notna().any():
        yield (
            "Noise by signal level",
            "Each line is the held-out SD between replicates. A flat line means that the noise no longer depends on "
            "the signal.",
            draw_levels(record),
        )
    if record is not None and record["kind"] == "cells":
        if labels is not None:
            yield (
                "Cells by label",
                "The first two PCs under each method. Cells of one label should lie together.",
                draw_pca(record, labels, colours),
            )
        yield (
            "Cells by depth",
            "A gradient of colour within a cluster means that sequencing depth is shaping the picture.",
            draw_pca(record, None),
        )
        yield (
            "Mean and SD of each gene",
            "The red line is the running median. Flat is stable; no transform can flatten it for the rarest genes.",
            draw_compared_mean_sd(record),
        )
    if model is not None:
        yield (
            "The learned curves",
            "The noise and the transform that were fitted. Where σ is not parallel to a black line, log1p and asinh "
            "assume the wrong noise.",
            curves(model, show=False),
        )


def _spreads(record: dict[str, Any] | None) -> pd.DataFrame | None:
    """The SD spread of each experiment under each method."""
    if record is None or record["kind"] != "tracks":
        return None
    scores = frame(record["by_experiment"]).astype({"experiment": str, "method": str})
    return scores.pivot(index="experiment", columns="method", values="sd_spread")[[*record["table"].index]]


def _track_rows(quality: Quality) -> list[tuple[str, str, str, list[str]]]:
    """Each track's name, experiment, status and numbers, with the replicates of an experiment together."""
    table = quality.table.sort_values("experiment", key=lambda column: column.astype(str), kind="stable")
    return [
        (
            str(name),
            row["experiment"],
            row["status"],
            ["–" if pd.isna(row[key]) else f"{row[key]:{style}}" for key, style in _STYLES.items()],
        )
        for name, row in table.iterrows()
    ]


def _cell(row: pd.Series[Any], metric: str) -> tuple[str, str]:
    if not np.isfinite(row[metric]):
        return "–" if np.isnan(row[metric]) else f"{row[metric]}".replace("inf", "∞"), ""
    return f"{row[metric]:#.3g}".rstrip("."), f"± {row[f'{metric}_sd']:.2g}"


def _png(axes: list[Axes]) -> str:
    figure: Any = axes[0].figure
    figure.savefig(buffer := io.BytesIO(), format="png", dpi=130, facecolor="white")
    plt.close(figure)
    return base64.b64encode(buffer.getvalue()).decode()
