"""A Model as plain data: the entry in ``uns``, and the JSON file. docs/internals.md describes the format."""

from __future__ import annotations

import hashlib
import json
import os
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from .._utils.atomic import replacing
from .._utils.types import Array

if TYPE_CHECKING:
    from .model import Model

FORMAT = 2
_SHOWN_MEANS = np.append(0.0, np.geomspace(1e-3, 1e6, 145))


def groups_table(model: Model) -> dict[str, Array]:
    """A row for each group. What does not apply is NaN, or an empty string."""
    names = model.groups
    text = {"name": dict(zip(names, names, strict=True)), "signal": model.signal, "source": model.learned.sources}
    numbers = {"reference": model.reference, "matched_depth": model.learned.matched_depths}
    table = {key: strings([values.get(name, "") for name in names]) for key, values in text.items()}
    return table | {key: np.array([values.get(name, np.nan) for name in names]) for key, values in numbers.items()}


def curves_table(model: Model) -> pd.DataFrame:
    """Each group's curve. A learned one is defined by these rows; a formula is only illustrated by them."""
    parts = []
    for group in model.groups:
        if (curve := model.learned.curves.get(group)) is not None:
            parts.append(np.column_stack([curve.mean, curve.sigma, curve.value]))
        else:
            shape = model.typical_shape(group)
            parts.append(np.column_stack([_SHOWN_MEANS, shape.sd(_SHOWN_MEANS), shape(_SHOWN_MEANS)]))
    codes = np.repeat(np.arange(len(parts)), [len(part) for part in parts])
    experiment = pd.Categorical.from_codes(codes, pd.Index(model.groups, dtype=object))
    mean, sd, value = np.concatenate(parts).T
    return pd.DataFrame({"experiment": experiment, "mean": mean, "sd": sd, "value": value})


def _content(model: Model) -> dict[str, Any]:
    content: dict[str, Any] = {
        "method": model.method,
        "params": model.params,
        "fitted": dict(model.learned.numbers),
        "size_factors": model.size_factor_kind,
        "per_base": model.names is None,
        "bin_width": model.bin_width,
        "n_columns": model.n_columns,
        "groups": groups_table(model),
        "experiments": {"name": strings(model.group_of), "group": strings(model.group_of.values())},
    }
    if model.experiment_key is not None:
        content["experiment_key"] = model.experiment_key
    if model.names is not None:
        arrays = {"share": model.share, "log_mean": model.log_mean, **model.learned.columns}
        content["columns"] = {"name": model._name_array.copy()} | {
            key: values.copy() for key, values in arrays.items() if values is not None
        }
    if model.discounts_pile_ups:
        content["pile_ups"] = True
    if (chromosomes := model.chromosomes) is not None:
        by_group = {"extent": chromosomes.extent, "density": chromosomes.density}
        tables = {key: np.concatenate([rows[group] for group in model.groups]) for key, rows in by_group.items()}
        content["chromosomes"] = {"name": strings(chromosomes.names), **tables}
    if (background := model.background) is not None:
        content["background"] = {
            "width": background.width,
            "stride": background.stride,
            "window": strings(background.windows),
            "level": np.concatenate([background.level[group] for group in model.groups]),
        }
    if equalizers := model.learned.equalizers:
        track = np.repeat(strings(equalizers), [len(points.signal) for points in equalizers.values()])
        signal, equalized = np.hstack([*equalizers.values()])
        content["equalizers"] = {"track": track, "signal": signal, "equalized": equalized}
    return content


def fingerprint(model: Model) -> str:
    """A digest of the content. Floats count to single precision, so that the order of a sum seldom shows."""
    digest = hashlib.sha256()

    def feed(value: Any) -> None:
        if isinstance(value, dict):
            for key in sorted(value):
                feed(key)
                feed(value[key])
        elif (array := np.atleast_1d(value)).dtype.kind in "OU":
            digest.update("\0".join([*array.tolist(), ""]).encode())
        else:
            digest.update(np.nan_to_num(array.astype(np.float64), nan=-1).astype("<f4").tobytes())

    feed(_content(model))
    feed({group: np.stack([curve.mean, curve.sigma, curve.value]) for group, curve in model.learned.curves.items()})
    return digest.hexdigest()[:12]


def to_record(model: Model) -> dict[str, Any]:
    """The entry for ``uns``. Names from the data are values, never keys, which h5ad and zarr restrict."""
    described = {"curves": curves_table(model), "notes": "\n".join(model.notes), "scale_reason": model.scale_reason}
    return {"format": FORMAT, "fingerprint": model.fingerprint, **_content(model), **described}


def write(model: Model, path: str | os.PathLike[str]) -> None:
    """Write the record as JSON, with NaN as null."""

    def plain(value: Any) -> Any:
        if isinstance(value, pd.DataFrame):
            return {key: np.asarray(value[key]) for key in value}
        return [None if item != item else item for item in value.tolist()]

    text = json.dumps(to_record(model), default=plain, allow_nan=False)
    with replacing(path) as draft:
        draft.write_text(text, encoding="utf-8")


def strings(values: Any) -> Array:
    """Names as an array that h5ad and zarr can hold."""
    return np.array(values if hasattr(values, "dtype") else list(values), dtype=object)
