"""Names for the kinds of array that gapfit passes around, and the largest value in them."""

from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

Floats: TypeAlias = NDArray[np.float64]
Indices: TypeAlias = NDArray[np.intp]
Mask: TypeAlias = NDArray[np.bool_]

LARGEST = 1e150
"""The size of the largest number that is taken. Its square still fits in a float."""
