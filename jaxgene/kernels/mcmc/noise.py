"""Updates of the error rates and the dispersion.

Weights can stand in for errors: in a tree, more errors and smaller clones give nearly the same fractions.
Likewise more dispersion can stand in for rare genotypes. Holding either at its estimate would
leave that doubt out of the intervals.
"""

from functools import partial

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from jaxgene.kernels.mcmc import draws
from jaxgene.kernels.mcmc.target import (
    NoisePrior,
    State,
    Target,
    Totals,
    cell_scores,
    log_ratio,
    weights_of,
    with_noise,
)

MOST_NOISE = 0.25


def noise_uniforms(tau: Float[Array, "samples free"]) -> tuple[int, int]:
    """The shape of the uniforms for a sweep's moves. With more clones, a sweep can afford more."""
    return -(-tau.shape[1] // 5), 3


def update_noise(
    uniforms: Float[Array, " 3"],
    state: State,
    target: Target,
    prior: NoisePrior,
    totals: Totals,
    responses: Float[Array, "2 samples free"],
    step_sizes: Float[Array, " 3"],
) -> tuple[State, Float[Array, "2 3"]]:
    """Move a random field of `Noise`, and the shares by their `responses`. Also marks it tried and accepted.

    The proposal is a Crank–Nicolson step, which keeps the prior: a step size of 1 draws from it afresh.
    """
    for_field, for_step, threshold = uniforms
    # Binomial reads have no dispersion.
    sampled = (prior.spreads > 0) & (jnp.arange(3) < (2 if state.scores is None else 3))
    ranks = jnp.cumsum(sampled, dtype=jnp.int32)
    tried = sampled & (ranks == jnp.ceil(for_field * ranks[-1]))
    kept = (state.noise / prior.centres) ** jnp.sqrt(1 - step_sizes**2)
    fresh = jnp.exp(step_sizes * prior.spreads * draws.normal(for_step))
    noise = jnp.where(tried, prior.centres * kept * fresh, state.noise)
    change = noise - state.noise
    tau = state.tau + state.tau.sum(1, keepdims=True) * (change[0] * responses[0] + change[1] * responses[1])

    after, scores = with_noise(target, noise), None
    if state.scores is None:
        gain = log_ratio(totals, totals.fractions(after, tau), totals.fractions(target, state.tau)).sum()
    else:
        scores = cell_scores(after, state.genotypes, weights_of(target, tau))
        gain = (scores - state.scores).sum()
    gain += jnp.where(tau > 0, (target.shapes[None] - 1) * jnp.log(tau / state.tau), -jnp.inf).sum()
    accepted = (jnp.log(threshold) < gain) & ((noise * tried).sum() < MOST_NOISE) & totals.whole
    tau, noise, scores = jax.tree.map(
        partial(jnp.where, accepted), (tau, noise, scores), (state.tau, state.noise, state.scores)
    )
    record = jnp.stack([tried, tried & accepted]).astype(tau.dtype)
    return state._replace(tau=tau, noise=noise, scores=scores), record
