"""The transforms, each a small class whose fields are its options."""

from ._base import Method
from ._bayat import Bayat
from ._curve import Curve
from ._fixed import CLR, AnscombePoisson, Asinh, Log1p, NoTransform
from ._negative_binomial import Anscombe, DESeq2, NBAsinh, NBMatched, Pearson
from ._table import METHODS

__all__ = [
    "CLR",
    "METHODS",
    "Anscombe",
    "AnscombePoisson",
    "Asinh",
    "Bayat",
    "Curve",
    "DESeq2",
    "Log1p",
    "Method",
    "NBAsinh",
    "NBMatched",
    "NoTransform",
    "Pearson",
]
