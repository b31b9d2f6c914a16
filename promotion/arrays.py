"""Apart from `statistics`, so that a rollout's step, and with it `status`, need not import scipy."""

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
