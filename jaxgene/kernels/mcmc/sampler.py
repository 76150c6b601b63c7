"""One chain: a start, its tuning, and a step. Batch them with `vmap`."""

from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float, Int

from jaxgene.kernels.mcmc import draws
from jaxgene.kernels.mcmc.genotypes import genotype_uniforms, score_offsets, update_genotypes
from jaxgene.kernels.mcmc.marginal import update_marginal
from jaxgene.kernels.mcmc.noise import noise_uniforms, update_noise
from jaxgene.kernels.mcmc.surrogate import Surrogate, survey
from jaxgene.kernels.mcmc.target import (
    State,
    Target,
    cell_scores,
    matching_depths,
    matmul,
    totals_of,
    weights_of,
    with_noise,
)
from jaxgene.kernels.mcmc.weights import Geometry, measure, update_weights, weight_uniforms


class Strides(NamedTuple):
    """Step sizes: for each log τ, in units of `Geometry.log_scales`; for each field of `Noise`, up to 1."""

    walks: Array
    noise: Array


class Tuning(NamedTuple):
    """What shapes the proposals. Any fixed tuning leaves the posterior as it is.

    `offsets` are `score_offsets`, and `depths` are `matching_depths`.
    """

    geometry: Geometry
    strides: Strides
    offsets: Array | None
    depths: Array | None
    surrogate: Surrogate | None


class Info(NamedTuple):
    """The record of a step: the log-likelihood, and the share of each kind of proposal accepted.

    Attributes:
        log_likelihood: Once the genotypes are drawn, without binomial coefficients.
        genotypes: Over all mutations.
        walks: [samples, free components].
        axes: [samples, axes].
        corrections: [samples]: whether the full likelihood let the new weights stand.
        noise: [2, fields of `Noise`]: the moves tried, and those accepted.
        marginal: Whether any move with Z summed out was accepted.
    """

    log_likelihood: Array
    genotypes: Array
    walks: Array
    axes: Array
    corrections: Array
    noise: Array
    marginal: Array


def start(
    target: Target, genotypes: Float[Array, "clones mutations"], tau: Float[Array, "samples free"]
) -> State:
    """The state with these genotypes, which must be among any `target.patterns`, and this positive τ."""
    labels: Int[Array, " mutations"] | None = None
    if target.patterns is not None:
        closeness = 2 * matmul(target.patterns, genotypes) - (target.patterns**2).sum(1, keepdims=True)
        labels = closeness.argmax(0).astype(jnp.int32)
    scores = None if target.cells is None else cell_scores(target, genotypes, weights_of(target, tau))
    noise = jnp.array(target.noise, tau.dtype)
    concentration = None if target.pattern_prior is None else target.pattern_prior.centre
    return State(genotypes, labels, tau, noise, concentration, scores)


def first_strides(tau: Float[Array, "samples free"]) -> Strides:
    """Step sizes to adapt from."""
    return Strides(jnp.full_like(tau, 2.4), jnp.full(3, 0.5, tau.dtype))


def tune(
    target: Target,
    state: State,
    reference: Float[Array, "samples free"],
    strides: Strides | None = None,
) -> Tuning:
    """Proposals that suit the state's genotypes and the shares `reference`."""
    target = with_noise(target, state.noise)
    strides = strides or first_strides(reference)
    weights = weights_of(target, reference)
    depths = matching_depths(target, state.genotypes, weights)
    geometry = measure(target, totals_of(target, state, weights, depths), reference)
    return Tuning(geometry, strides, score_offsets(target, weights), depths, survey(target, state, reference))


def step(key: Array, state: State, target: Target, tuning: Tuning) -> tuple[State, Info]:
    """One sweep: every mutation's genotype, then every sample's weights, any noise, and any marginal move."""
    if tuning.surrogate is not None:
        key, marginal_key = jax.random.split(key)
    # Each run of the generator costs as much as a small update, so there is one.
    uniforms = draws.uniforms(
        key,
        state.tau.dtype,
        *genotype_uniforms(state, target),
        *weight_uniforms(state.tau),
        noise_uniforms(state.tau),
    )
    target = with_noise(target, state.noise)
    state, genotype_rate, log_likelihoods = update_genotypes(uniforms[:3], state, target, tuning.offsets)

    geometry = tuning.geometry
    totals = totals_of(target, state, weights_of(target, geometry.reference), tuning.depths)
    step_sizes = tuning.strides.walks * geometry.log_scales
    tau, threshold, accepted = update_weights(uniforms[3:6], state.tau, target, totals, geometry, step_sizes)
    stands = jnp.broadcast_to(totals.whole, threshold.shape)
    if state.scores is not None:
        # The surrogate transition method (Liu 2001).
        scores = cell_scores(target, state.genotypes, weights_of(target, tau))
        stands &= threshold < (scores - state.scores).sum(1)
        state = state._replace(scores=jnp.where(stands[:, None], scores, state.scores))
    state = state._replace(tau=jnp.where(stands[:, None], tau, state.tau))
    noise = jnp.zeros((2, 3), tau.dtype)
    if target.noise_prior is not None:
        move = partial(
            update_noise,
            prior=target.noise_prior,
            totals=totals,
            responses=geometry.responses,
            step_sizes=tuning.strides.noise,
        )
        state, records = lax.scan(
            lambda now, some: move(some, now, with_noise(target, now.noise)), state, uniforms[6]
        )
        noise = records.sum(0)
    marginal = jnp.zeros((), tau.dtype)
    if tuning.surrogate is not None:
        state, marginal = update_marginal(marginal_key, state, target, tuning.surrogate)
    total = log_likelihoods.sum(dtype=float)
    walks, axes = jnp.split(accepted.T, [tau.shape[1]], axis=1)
    return state, Info(total, genotype_rate, walks, axes, stands.astype(tau.dtype), noise, marginal)
