"""The loop over sweeps, for many chains at once, and what is kept of it.

Chains advance a window at a time, so one compiled program serves warm-up and a run of any length. Z is
summarised as they go.
"""

from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, ArrayLike, Float

from jaxgene.kernels.mcmc import draws, sampler
from jaxgene.kernels.mcmc.sampler import Info, Strides, Tuning
from jaxgene.kernels.mcmc.target import State, Target, matmul, weights_of

WINDOW = 25
# How many standard deviations from the fit the chains start.
_SPREAD = 3.0
_ACCEPTANCE = 0.44


class Chain(NamedTuple):
    """A chain and its summaries. The functions here take them stacked along a first axis.

    Attributes:
        order: The chain's clone that stands for each of the fit's.
        n_recorded: The sweeps in the summaries below.
        agreement: [clones, mutations]: in how many of those sweeps each entry equalled the fit's.
        info: The sum of their records.
        shares: The sum of their τ / Στ.
    """

    key: Array
    state: State
    order: Array
    n_recorded: Array
    agreement: Array
    info: Info
    shares: Array


class Trace(NamedTuple):
    """Each sweep's proportions, with the fit's order of clones, and its log-likelihood."""

    weights: Array
    log_likelihood: Array


def start_chains(
    keys: Array, target: Target, calls: Float[Array, "clones mutations"], shares: Float[Array, "samples free"]
) -> tuple[Chain, Tuning]:
    """A chain for each key, spread around a fit's genotypes, `calls`, and its positive `shares`."""
    chains, reference, strides = at_fit(keys, target, calls, shares)
    chains, tunings = adapt(chains, target, reference, strides, 0.0)
    return scatter(chains, tunings, target), tunings


@jax.jit
def at_fit(keys: Array, target: Target, calls: Array, shares: Array) -> tuple[Chain, Array, Strides]:
    """Chains that all stand at the fit, and the `reference` and `strides` to `adapt` from."""
    state = sampler.start(target, calls, shares * target.shapes.sum())
    nothing = jnp.zeros_like(shares)
    share, noise = nothing[0, 0], jnp.zeros((2, 3), shares.dtype)
    info = Info(jnp.zeros(()), share, nothing, nothing[:, 1:], nothing[:, 0], noise, share)
    sums = jnp.zeros((), jnp.int32), jnp.zeros(calls.shape, jnp.int32), info, nothing
    order = jnp.arange(len(calls), dtype=jnp.int32)
    return jax.vmap(lambda key: (Chain(key, state, order, *sums), shares, sampler.first_strides(shares)))(
        keys
    )


@jax.jit
def adapt(
    chains: Chain, target: Target, reference: Array, strides: Strides, gain: ArrayLike
) -> tuple[Chain, Tuning]:
    """Move each chain's `reference` and `strides` by a share `gain` towards what its summaries suggest.

    The summaries are cleared. This belongs to warm-up: a chain that adapts does not keep its posterior.
    """

    def of_chain(chain: Chain, reference: Array, strides: Strides) -> tuple[Chain, Tuning]:
        count = jnp.maximum(chain.n_recorded, 1)
        reference += gain * (chain.shares / count - reference)
        tried, accepted = chain.info.noise
        walks = strides.walks * jnp.exp(2 * gain * (chain.info.walks / count - _ACCEPTANCE))
        noise = strides.noise * jnp.exp(2 * gain * (accepted - _ACCEPTANCE * tried) / jnp.maximum(tried, 1))
        cleared = Chain(*chain[:3], *jax.tree.map(jnp.zeros_like, chain[3:]))
        return cleared, sampler.tune(target, chain.state, reference, Strides(walks, jnp.minimum(noise, 1)))

    return jax.vmap(of_chain)(chains, reference, strides)


@jax.jit
def scatter(chains: Chain, tunings: Tuning, target: Target) -> Chain:
    """Spread the weights more widely than the posterior, so that chains must move to agree."""

    def of_chain(chain: Chain, tuning: Tuning) -> Chain:
        key, now = jax.random.split(chain.key)
        shares, axes, *_ = tuning.geometry
        lengths = _SPREAD * draws.normal(*draws.uniforms(now, shares.dtype, (*axes.shape[:2], 1)))
        # A step that would cross 0 bends away from it.
        tau = chain.state.tau * jnp.exp(jnp.arcsinh((lengths * axes).sum(0) / shares))
        return chain._replace(key=key, state=sampler.start(target, chain.state.genotypes, tau))

    return jax.vmap(of_chain)(chains, tunings)


@jax.jit
def advance(
    chains: Chain,
    tunings: Tuning,
    target: Target,
    calls: Float[Array, "clones mutations"],
    n_recorded: ArrayLike,
) -> tuple[Chain, Trace]:
    """Make `WINDOW` sweeps, and add the first `n_recorded` to the summaries."""

    def sweep(tuning: Tuning, chain: Chain, inputs: tuple[Array, Array]) -> tuple[Chain, Trace]:
        key, recorded = inputs
        state, info = sampler.step(key, chain.state, target, tuning)
        order = realign(chain.order, state.genotypes, calls * target.present[None])
        news = 1, state.genotypes[order] == calls, info, state.tau / state.tau.sum(1, keepdims=True)
        sums = jax.tree.map(lambda old, new: jnp.where(recorded, old + new, old), chain[3:], news)
        weights = weights_of(target, state.tau)[:, jnp.append(0, order + 1)]
        return Chain(chain.key, state, order, *sums), Trace(weights, info.log_likelihood)

    def of_chain(chain: Chain, tuning: Tuning) -> tuple[Chain, Trace]:
        keys = jax.random.split(chain.key, WINDOW + 1)
        inputs = keys[1:], jnp.arange(WINDOW) < n_recorded
        return lax.scan(partial(sweep, tuning), chain._replace(key=keys[0]), inputs)

    return jax.vmap(of_chain)(chains, tunings)


def realign(
    order: Array, genotypes: Float[Array, "clones mutations"], calls: Float[Array, "clones mutations"]
) -> Array:
    """Make the one exchange of labels, if any, that brings `genotypes[order]` nearest to `calls`."""
    overlap = matmul(genotypes, calls.T)[order]
    loss = jnp.diagonal(overlap)[None] - overlap
    first, second = jnp.divmod((loss + loss.T).argmin(), len(order))
    places = jnp.arange(len(order))
    return order[jnp.where(places == first, second, jnp.where(places == second, first, places))]
