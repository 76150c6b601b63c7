"""A move of the weights, the error rates and the pattern frequencies together, with Z summed out.

Where groups overlap, Z pins the others and they pin Z, so updating them in turn creeps. This move runs on a
`Surrogate` of their marginal posterior, and then draws Z afresh. One test corrects the whole exactly, since
the steps before it are reversible (Liu 2001, the surrogate transition method).
"""

from functools import partial

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float

from jaxgene.kernels.mcmc import draws
from jaxgene.kernels.mcmc.noise import MOST_NOISE
from jaxgene.kernels.mcmc.surrogate import Surrogate, log_density, moved_to, point_of, summed_over
from jaxgene.kernels.mcmc.target import (
    State,
    Target,
    cell_scores,
    matmul,
    pattern_sizes,
    weights_of,
    with_noise,
)

_LEAPS = 10
# The range of a leap's length, in standard deviations. It is drawn for each move.
_LEAST_LEAP, _MOST_LEAP = 0.06, 0.25
# A pattern is born with up to e⁴ mutations.
_BIRTH_RANGE = 4.0
# Stands for the log of a gamma variate of shape 0.
_NOTHING = -1e30


def update_marginal(
    key: Array, state: State, target: Target, surrogate: Surrogate
) -> tuple[State, Float[Array, ""]]:
    """Births and deaths of patterns, Hamiltonian dynamics, and births and deaths in reverse order.

    Mutations whose patterns are not summed over keep them. Also returns whether the move was accepted.
    """
    assert target.patterns is not None and state.labels is not None
    size = len(surrogate.scores)
    for_gammas, for_births, for_momentum, for_rows, (for_leap, for_dynamics, threshold) = draws.uniforms(
        key,
        state.tau.dtype,
        (draws.GAMMA_UNIFORMS, 3, size),
        (2, 3, size),
        surrogate.axes.shape[:1],
        (2, len(state.labels)),
        (3,),
    )
    members, shapes = summed_over(state, target)
    posterior = shapes + pattern_sizes(target, state.labels)[:size]
    gammas = jnp.maximum(draws.log_gamma(for_gammas, jnp.stack([posterior, shapes, shapes])), _NOTHING)
    density = partial(log_density, state=state, target=target, surrogate=surrogate)
    _, before = density(point_of(state, gammas[0]))
    log_gammas = _births(for_births[0], gammas[0], gammas[1], shapes, before, members, reverse=False)
    leap = _LEAST_LEAP * (_MOST_LEAP / _LEAST_LEAP) ** for_leap
    point, after, moved = _dynamics(
        for_momentum, for_dynamics, point_of(state, log_gammas), density, leap * surrogate.axes
    )
    proposal, log_gammas = moved_to(point, state, target)
    log_gammas = _births(for_births[1], log_gammas, gammas[2], shapes, after, members, reverse=True)
    labels = jnp.where(members > 0, draws.categorical(for_rows, after + log_gammas[:, None]), state.labels)
    proposal = proposal._replace(labels=labels, genotypes=target.patterns.T[:, labels])

    def exact(at: State) -> Array:
        return cell_scores(with_noise(target, at.noise), at.genotypes, weights_of(target, at.tau))

    scores = exact(proposal)
    gains = (scores - (exact(state) if state.scores is None else state.scores)).sum(0)
    new, old = (
        jnp.take_along_axis(table, rows[None], 0, mode="clip")[0]
        for table, rows in ((after, labels), (before, state.labels))
    )
    allowed = ((proposal.noise < MOST_NOISE) | (proposal.noise == state.noise)).all()
    accepted = allowed & (jnp.log(threshold) < (gains - members * (new - old)).sum())
    proposal = proposal._replace(scores=None if state.scores is None else scores)
    end = jax.tree.map(partial(jnp.where, accepted), proposal, state)
    return end, (accepted & moved).astype(state.tau.dtype)


def _dynamics(
    uniform: Array, threshold: Array, start: Array, density: partial, axes: Array
) -> tuple[Array, ...]:
    """Hamiltonian Monte Carlo, with leaps along `axes`: the end, its scores, and whether it moved."""

    def leap(now: tuple, kick: Array) -> tuple[tuple, Array]:
        point, momentum, _, _ = now
        (value, scores), slope = jax.value_and_grad(density, has_aux=True)(point)
        momentum += kick * matmul(slope, axes)
        return (point + matmul(axes, momentum), momentum, point, scores), value

    # The first and the last kick are halves. Each leap records where it began.
    kicks = jnp.ones(_LEAPS + 1, start.dtype).at[jnp.array([0, -1])].set(0.5)
    first, (_, before) = draws.normal(uniform), density(start)
    (_, last, end, after), values = lax.scan(leap, (start, first, start, before), kicks)
    moved = jnp.log(threshold) < values[-1] - values[0] - (last**2 - first**2).sum() / 2
    return jnp.where(moved, end, start), jnp.where(moved, after, before), moved


def _births(
    uniform: Array,
    logs: Array,
    from_prior: Array,
    shapes: Array,
    scores: Array,
    members: Array,
    reverse: bool,
) -> Array:
    """Propose each pattern's log gamma afresh: from its prior, where it is next to nothing, or evenly."""
    for_kind, for_size, for_test = uniform
    proposals = jnp.where(for_kind < 0.5, from_prior, _BIRTH_RANGE * for_size)

    def log_weight(at: Array) -> Array:
        """The log of the prior's density over the proposal's, less a constant."""
        prior = shapes * at - jnp.exp(at) - lax.lgamma(shapes)
        in_range = (at > 0) & (at < _BIRTH_RANGE)
        return jnp.where(in_range, -jnp.logaddexp(0, -jnp.log(_BIRTH_RANGE) - prior), 0)

    thresholds = jnp.log(for_test) - log_weight(proposals) + log_weight(logs)
    chances = jnp.exp(jnp.minimum(scores - (scores + logs[:, None]).max(0, keepdims=True), 60))

    def totals_at(logs: Array) -> Array:
        return jnp.maximum(matmul(jnp.exp(logs), chances), 1e-30)

    def propose(now: tuple[Array, Array], pattern: Array) -> tuple[tuple[Array, Array], None]:
        trial = now[0].at[pattern].set(proposals[pattern])
        totals = jnp.log(totals_at(trial))
        accepted = thresholds[pattern] < (members * (totals - now[1])).sum()
        return jax.tree.map(partial(jnp.where, accepted), (trial, totals), now), None

    return lax.scan(propose, (logs, jnp.log(totals_at(logs))), jnp.arange(len(logs)), reverse=reverse)[0][0]
