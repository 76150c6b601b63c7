"""The whole null distribution of T, by the recursion in the appendix of Boca et al. 2010."""

from functools import partial, reduce

import jax
import jax.numpy as jnp
from jax import lax
from jax.typing import ArrayLike
from jaxtyping import Array, Float, Int

from jaxgene.kernels.precision import require_x64

# Stands for ln 0 inside the scan, where −inf would turn gradients into NaN.
_IMPOSSIBLE = -1e300
#: Below this, underflow may have cost `count_pmf` its digits.
LEAST_PROBABILITY = 1e-290
_RUN = 8


@partial(jax.jit, static_argnames="width")
def null_log_pmf(
    q: Float[Array, "sets samples"],
    weights: Int[Array, "sets samples"] | None = None,
    width: int | None = None,
) -> Float[Array, "sets width"]:
    """ln P(T = x) for x = 0 … width − 1, by one scan over the samples with all sets at once.

    Each step is P_i(x) = (1 − q_i) P_{i−1}(x) + q_i P_{i−1}(x − a_i), in logs, so that neither tail
    underflows. Weights are whole numbers, and need a `width`; without them it is samples + 1.
    The cost is samples × width a set.

    >>> with jax.enable_x64():
    ...     print(jnp.exp(null_log_pmf(jnp.array([[0.5, 0.5]]))))
    [[0.25 0.5  0.25]]
    """
    require_x64("null_log_pmf")
    if width is None:
        if weights is not None:
            raise TypeError(
                "null_log_pmf needs `width` with weights: one more than the largest T of interest"
            )
        width = q.shape[1] + 1
    values = jnp.arange(width)[None, :]

    def add_sample(log_pmf: Array, sample: tuple[Array, Array | None]) -> tuple[Array, None]:
        q_i, a_i = sample
        if a_i is None:
            shifted = jnp.pad(log_pmf[:, :-1], ((0, 0), (1, 0)), constant_values=_IMPOSSIBLE)
        else:
            source = values - a_i[:, None]
            shifted = jnp.where(source < 0, _IMPOSSIBLE, jnp.take_along_axis(log_pmf, source, 1, mode="clip"))
        missed, hit = log_pmf + jnp.log1p(-q_i)[:, None], shifted + jnp.log(q_i)[:, None]
        return jnp.maximum(jnp.logaddexp(missed, hit), _IMPOSSIBLE), None

    start = jnp.broadcast_to(jnp.where(values == 0, 0.0, _IMPOSSIBLE), (len(q), width)).astype(float)
    log_pmf, _ = lax.scan(add_sample, start, (q.T, None if weights is None else weights.T))
    return jnp.where(log_pmf > _IMPOSSIBLE / 2, log_pmf, -jnp.inf)


@jax.jit
def log_survival(log_pmf: Float[Array, "sets width"]) -> Float[Array, "sets width"]:
    """ln P(T ≥ x) from a whole distribution, summed from the top so that deep tails keep their digits."""
    return jnp.minimum(lax.cumlogsumexp(log_pmf, axis=1, reverse=True), 0)


@partial(jax.jit, static_argnames="width")
def count_pmf(
    q: Float[Array, "sets samples"], n_used: ArrayLike | None = None, width: int | None = None
) -> Float[Array, "sets width"]:
    """`null_log_pmf` for a count, without logs, and a run of samples at a step: many times faster.

    Sums of it are right to rounding down to `LEAST_PROBABILITY`. Columns of q from `n_used` on must be
    padding, and are skipped.

    >>> with jax.enable_x64():
    ...     print(count_pmf(jnp.array([[0.5, 0.5]])))
    [[0.25 0.5  0.25]]
    """
    require_x64("count_pmf")
    n_sets, n_samples = q.shape
    width = n_samples + 1 if width is None else width
    runs = jnp.pad(q.astype(float), ((0, 0), (0, -n_samples % _RUN))).reshape(n_sets, -1, _RUN).T

    def add_sample(pmf: Array, q_i: Array) -> tuple[Array, None]:
        return pmf * (1 - q_i[None]) + jnp.pad(pmf[:-1], ((1, 0), (0, 0), (0, 0))) * q_i[None], None

    run_pmfs, _ = lax.scan(add_sample, jnp.zeros((_RUN + 1, *runs.shape[1:])).at[0].set(1), runs)

    def add_run(run: Array, pmf: Array) -> Array:
        # Without the barrier, the padding is redone inside each term.
        padded = lax.optimization_barrier(jnp.pad(pmf, ((0, 0), (_RUN, 0))))
        chances = run_pmfs[:, run, :, None]
        return reduce(jnp.add, (chances[k] * padded[:, _RUN - k :][:, :width] for k in range(_RUN + 1)))

    n_runs = runs.shape[1] if n_used is None else -(-jnp.asarray(n_used) // _RUN)
    return lax.fori_loop(0, n_runs, add_run, jnp.zeros((n_sets, width)).at[:, 0].set(1))
