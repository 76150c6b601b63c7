"""A cheap stand-in for the posterior with Z summed out over the table's first patterns.

Its point holds the logs of the two error rates, of τ, and of a gamma variate for each pattern, whose shares
are the frequencies. Each cell's log-likelihood under each pattern is a sum of three fixed curves in the
pattern's variant fraction, so that scoring every mutation is one product.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float

from jaxgene.kernels.bregman import inside
from jaxgene.kernels.likelihood import Cells, Noise, cell_log_likelihood, cell_slopes
from jaxgene.kernels.mcmc.target import State, Target, matmul, pattern_sizes, weights_of

# The changes in the log odds of a variant read at which the curves take the likelihood's slope.
_NODES = (0.0, 0.15, 1.0)


class Surrogate(NamedTuple):
    """The curves, fitted near one point.

    Attributes:
        centres: [patterns, samples]: the variant fractions there.
        scores: [patterns, mutations]: the log-likelihoods there.
        dispersion, by_dispersion: The dispersion there, and the slope of `scores` in it.
        loadings: [patterns, 3 × samples, mutations]: how much of each curve each cell has.
        gains: Each sample's mean factor for copy number, which acts on variants but not on errors.
        axes: Each column is a step of about one standard deviation.
    """

    centres: Array
    scores: Array
    dispersion: Array
    by_dispersion: Array
    loadings: Array
    gains: Array
    axes: Array


def survey(target: Target, state: State, reference: Float[Array, "samples free"]) -> Surrogate | None:
    """The surrogate near the shares `reference` and the rest of `state`, if there is a `target.summed`."""
    if target.summed is None or target.patterns is None or state.labels is None:
        return None
    one = jnp.ones_like(target.reads[:1])
    cells = target.cells or Cells(target.reads[0], target.reads[1], None, one, 0 * one, 0 * one[0])
    weights, noise = weights_of(target, reference), Noise(*state.noise)
    seen = cells.alt + cells.ref > 0
    gains = (((jnp.exp(cells.log_weight) * cells.gain).sum(0) * seen).sum(1) + 1) / (seen.sum(1) + 1)
    centres = _fractions(target, weights, state.noise, gains)

    def of_pattern(inputs: tuple[Array, Array]) -> tuple[Array, ...]:
        fraction, centre = matmul(weights[:, 1:], inputs[0])[:, None], inputs[1][:, None]

        def slopes(node: Array) -> tuple[Array, Array]:
            """Those of the log-likelihood and of `_curves`, in the log odds."""
            p = centre / (centre + (1 - centre) * jnp.exp(-node))
            slope = cell_slopes(cells, fraction + p - centre, weights[:, :1], noise)[0] * p * (1 - p)
            return slope, jnp.hstack([1 + 0 * p, (centre - p) / (centre * (1 - centre)), node + 0 * p])

        def score(factor: Array) -> Array:
            wider = noise._replace(dispersion=noise.dispersion * factor)
            return cell_log_likelihood(cells, fraction, weights[:, :1], wider).sum(0)

        wanted, given = lax.map(slopes, jnp.array(_NODES, centre.dtype))
        loadings = jnp.linalg.solve(given.swapaxes(0, 1).astype(float), wanted.swapaxes(0, 1).astype(float))
        scores, wider = lax.map(score, jnp.array([1, 1.25], centre.dtype))
        loadings = loadings.swapaxes(0, 1).reshape(-1, len(scores)).astype(centre.dtype)
        return scores, (wider - scores) / (0.25 * noise.dispersion), loadings

    scores, by_dispersion, loadings = lax.map(of_pattern, (target.patterns[: len(centres)], centres))
    if target.cells is None:
        by_dispersion = jnp.zeros_like(scores)
    scores -= scores.max(0, keepdims=True)
    surrogate = Surrogate(centres, scores, noise.dispersion, by_dispersion, loadings, gains, gains)
    logs = jnp.log(pattern_sizes(target, state.labels)[: len(centres)] + 1).astype(centres.dtype)
    point = point_of(state._replace(tau=reference * target.shapes.sum()), logs)
    return surrogate._replace(axes=_axes(point, state, target, surrogate))


def point_of(state: State, log_gammas: Float[Array, " patterns"]) -> Float[Array, " coordinates"]:
    """The point with this state's error rates and τ."""
    return jnp.concatenate([jnp.log(state.noise[:2] + 1e-30), jnp.log(state.tau).ravel(), log_gammas])


def moved_to(point: Float[Array, " coordinates"], state: State, target: Target) -> tuple[State, Array]:
    """The state with this point's τ, and its error rates if they are sampled; and its log gammas."""
    assert target.noise_prior is not None
    log_errors, log_tau, log_gammas = jnp.split(point, [2, 2 + state.tau.size])
    errors = jnp.where(target.noise_prior.spreads[:2] > 0, jnp.exp(log_errors), state.noise[:2])
    tau = jnp.exp(log_tau).reshape(state.tau.shape)
    return state._replace(tau=tau, noise=jnp.append(errors, state.noise[2])), log_gammas


def summed_over(state: State, target: Target) -> tuple[Array, Array]:
    """1 for each mutation that has one of the patterns summed over, and those patterns' Dirichlet shapes."""
    prior = target.pattern_prior
    assert prior is not None and target.summed is not None and state.labels is not None
    shapes = prior.anchors + state.concentration * prior.base
    return (state.labels < len(target.summed)) * target.present, shapes[: len(target.summed)]


def log_density(
    point: Float[Array, " coordinates"], state: State, target: Target, surrogate: Surrogate
) -> tuple[Array, Float[Array, "patterns mutations"]]:
    """The surrogate's log density, less a constant, and each mutation's log-likelihood under each pattern."""
    assert target.noise_prior is not None
    moved, log_gammas = moved_to(point, state, target)
    fractions = _fractions(target, weights_of(target, moved.tau), moved.noise, surrogate.gains)
    scores = surrogate.scores + (state.noise[2] - surrogate.dispersion) * surrogate.by_dispersion
    scores += matmul(_curves(fractions, surrogate.centres)[:, None], surrogate.loadings)[:, 0]
    joint = scores + log_gammas[:, None]
    peak = lax.stop_gradient(joint.max(0))
    members, shapes = summed_over(state, target)
    centres, spreads = (part[:2] for part in target.noise_prior)
    parts = (
        members * (peak + jnp.log(jnp.exp(joint - peak[None]).sum(0))),
        shapes * log_gammas - jnp.exp(log_gammas),
        target.shapes[None] * jnp.log(moved.tau) - moved.tau,
        -((point[:2] - jnp.log(centres)) ** 2) * (spreads > 0) / (2 * spreads**2 + (spreads == 0)),
    )
    return sum((part.sum(dtype=float) for part in parts), jnp.zeros(())), scores


def _fractions(target: Target, weights: Array, noise: Array, gains: Array) -> Array:
    assert target.patterns is not None and target.summed is not None
    floor = (noise[1] + weights[:, 0] * (noise[0] - noise[1])) / gains
    variant = matmul(target.patterns[: len(target.summed)], weights[:, 1:].T)
    return jnp.maximum(inside(floor[None] + (1 - 2 * floor[None]) * variant), 1e-6)


def _curves(p: Array, centre: Array) -> Array:
    """The change in log odds, a binomial's bend, and half that change squared. All are 0 at `centre`."""
    others = jnp.log1p((centre - p) / (1 - centre))
    change = jnp.log(p / centre) - others
    return jnp.hstack([change, (others + centre * change) / (centre * (1 - centre)), change**2 / 2])


def _axes(point: Array, state: State, target: Target, surrogate: Surrogate) -> Array:
    """From the curvature in the variables themselves: that in their logs is sound only at the mode."""
    slope, bend = jax.linearize(jax.grad(lambda x: log_density(x, state, target, surrogate)[0]), point)
    precision = jnp.diag(slope) - lax.map(bend, jnp.eye(len(point), dtype=point.dtype))
    values, vectors = jnp.linalg.eigh(jnp.nan_to_num(precision).astype(float))
    return (vectors * lax.rsqrt(jnp.abs(values) + 0.5)[None]).astype(point.dtype)
