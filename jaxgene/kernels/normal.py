"""The normal distribution's tail to about 1e-9, in arithmetic that a CPU vectorises.

`jax.scipy.special.log_ndtr` and `ndtri` are ten times slower there, and slow to compile.
"""

import math

import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Float

_SCALE = 3.0


def _mills_by_fraction(x: float) -> float:
    if x < 5:
        return math.erfc(x / math.sqrt(2)) / 2 * math.exp(x * x / 2)
    fraction = x
    for n in range(60, 0, -1):
        fraction = x + n / fraction
    return 1 / fraction / math.sqrt(math.tau)


def _series() -> np.ndarray:
    """Coefficients of mills(x)/t in powers of 2t − 1, for t = 3/(3 + x), highest first."""
    nodes = np.cos(np.pi * (np.arange(16) + 0.5) / 16)
    t = (nodes + 1) / 2
    return np.linalg.solve(np.vander(nodes), [_mills_by_fraction(x) for x in _SCALE / t - _SCALE] / t)


_SERIES = _series().tolist()


def mills(x: Float[Array, "*shape"]) -> Float[Array, "*shape"]:
    """Φ(−x) e^{x²/2}, for x ≥ 0."""
    t = _SCALE / (_SCALE + x)
    u, total = 2 * t - 1, jnp.zeros_like(x)
    for coefficient in _SERIES:
        total = total * u + coefficient
    return total * t


def depth(log_tail: Float[Array, "*shape"]) -> Float[Array, "*shape"]:
    """The x ≥ 0 at which ln Φ(−x) is `log_tail`, by Newton's method from above."""

    def step(_: Array, x: Array) -> Array:
        ratio = mills(x)
        return jnp.maximum(x + (jnp.log(ratio) - x * x / 2 - log_tail) * ratio * math.sqrt(math.tau), 0)

    return lax.fori_loop(0, 4, step, jnp.sqrt(jnp.maximum(-2 * (log_tail + math.log(2)), 0)))
