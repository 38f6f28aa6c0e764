"""What all plots share: axes, colours, and scanpy's way of showing or returning them."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import scanpy as sc
from anndata import AnnData
from matplotlib import pyplot as plt
from matplotlib.axes import Axes

from .._utils.annotated import frame

POINTS: dict[str, Any] = {"s": 4, "linewidths": 0, "rasterized": True}
GREY, ACCENT = "0.55", "#d62728"


def panels(
    ax: Axes | Sequence[Axes] | None, n: int, *, columns: int = 3, size: tuple[float, float] = (3.6, 3.1), **shared: Any
) -> list[Axes]:
    """The axes given, or a new figure of ``n``."""
    if ax is not None:
        given = list(np.ravel(np.array(ax, dtype=object)))
        if len(given) != n:
            raise ValueError(f"This plot has {n} panels, but ax= holds {len(given)}.")
        return given
    columns = min(columns, n)
    rows = -(-n // columns)
    _, grid = plt.subplots(
        rows, columns, figsize=(size[0] * columns, size[1] * rows), layout="constrained", squeeze=False, **shared
    )
    for spare in grid.flat[n:]:
        spare.remove()
    for axes in grid.flat[:n]:
        axes.grid(False)
        axes.spines[["top", "right"]].set_visible(False)
    return list(grid.flat[:n])


def finish(axes: list[Axes], show: bool | None) -> Any:
    """Show the figure and return nothing, or return its axes."""
    if sc.settings.autoshow if show is None else show:
        plt.show()
        return None
    return axes[0] if len(axes) == 1 else axes


def literal(label: object) -> str:
    """A label that matplotlib prints as it is, not as mathematics; nor hides from a legend, for its underscore."""
    text = str(label).replace("$", r"\$")
    return f" {text}" if text.startswith("_") else text


def palette(n: int) -> list[Any]:
    """Scanpy's default colours for ``n`` categories."""
    cycle = plt.rcParams["axes.prop_cycle"].by_key()["color"]
    choices = (cycle, sc.pl.palettes.default_20, sc.pl.palettes.default_28, sc.pl.palettes.default_102)
    return next((list(colours[:n]) for colours in choices if len(colours) >= n), [GREY] * n)


def comparison_of(adata: AnnData, key: str, kind: str | None = None) -> dict[str, Any]:
    """The stored comparison."""
    if key not in adata.uns:
        raise KeyError(f"adata.uns has no {key!r}. Run vs.tl.compare(adata) first.")
    record = dict(adata.uns[key])
    if kind not in (None, record["kind"]):
        raise ValueError(f"This plot is for a comparison of {kind}, but {key!r} compared {record['kind']}.")
    return record | {"table": frame(record["table"])}
