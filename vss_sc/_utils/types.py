"""Names for the array types."""

from typing import Any, Literal, get_args

import numpy as np
from numpy.typing import NDArray

type Array = NDArray[Any]
type Seed = int | np.random.Generator | None
type Signal = Literal["counts", "coverage", "fold", "pvalue"]
SIGNALS: tuple[Signal, ...] = get_args(Signal.__value__)
