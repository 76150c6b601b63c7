"""Updates of the weights given Z, for all samples at once.

The paper's random walk on each log τ is slow where the reads fix a sum of clones better than its terms. So
it is followed by a move along each axis of a normal approximation to the posterior, which proposes a point
on that axis afresh.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float

from jaxgene.kernels.mcmc import draws
from jaxgene.kernels.mcmc.target import Target, Totals, design_of, log_ratio, matmul, weights_of


class Geometry(NamedTuple):
    """The shape of each sample's posterior, in the shares τ / Στ.

    Attributes:
        reference: [samples, free components]: the shares at which it was measured.
        axes: [axes, samples, free components]: steps of one standard deviation that keep the total.
        duals: As `axes`: their products with a step give its length along each axis.
        log_scales: [samples, free components]: the standard deviation of each log τ, given the others.
        responses: [2, samples, free components]: how the shares best follow each error rate.
    """

    reference: Array
    axes: Array
    duals: Array
    log_scales: Array
    responses: Array


def measure(target: Target, totals: Totals, reference: Float[Array, "samples free"]) -> Geometry:
    """The normal approximation at `reference`, which should be near the posterior mean.

    The prior's curvature is taken as a / share², which gives a share pressed against 0 its right spread.
    """
    fractions, slopes = _linearise(target, totals, reference)
    information = (totals.alt / fractions**2 + totals.ref / (1 - fractions) ** 2).astype(float)
    identity = jnp.eye(len(target.shapes))[None]
    precision = jnp.einsum("tck,tk,tdk->tcd", slopes, information, slopes, precision="highest")
    precision += identity * (target.shapes[None] / reference**2)[:, None]
    towards = reference[:, :, None] * (identity - reference[:, None, :])
    log_precision = (matmul(towards, precision) * towards).sum(2)

    # The largest share makes up for the others, and an axis moves no share smaller than its own.
    ranked = jax.nn.one_hot(jnp.argsort(-reference, axis=1), len(target.shapes))
    basis = ranked[:, 1:] - ranked[:, :1]
    reduced = matmul(matmul(basis, precision), basis.mT)
    root = jnp.linalg.cholesky(reduced * (1 + 100 * jnp.finfo(reduced.dtype).eps * identity[:, 1:, 1:]))
    axes = lax.linalg.triangular_solve(root, basis, left_side=True, lower=True)
    duals = matmul(root.mT, ranked[:, 1:])

    weights = weights_of(target, reference)
    by_background = jnp.broadcast_to(weights[:, :1], fractions.shape)
    by_error = jnp.stack([by_background, matmul(weights[:, 1:], 1 - 2 * totals.rows.T)], axis=1)
    pulls = matmul(by_error * information[:, None], slopes.mT)
    responses = -matmul(matmul(pulls, axes.mT), axes)
    parts = (
        axes.swapaxes(0, 1),
        duals.swapaxes(0, 1),
        (log_precision + 1e-2) ** -0.5,
        responses.swapaxes(0, 1),
    )
    return Geometry(reference, *(part.astype(reference.dtype) for part in parts))


def weight_uniforms(tau: Float[Array, "samples free"]) -> list[tuple[int, ...]]:
    """The shapes of the uniforms that `update_weights` takes."""
    n_samples, n_free = tau.shape
    return [(), (n_samples,), (2 * n_free - 1, 2, n_samples)]


def update_weights(
    uniforms: list[Array],
    tau: Float[Array, "samples free"],
    target: Target,
    totals: Totals,
    geometry: Geometry,
    step_sizes: Float[Array, "samples free"],
) -> tuple[Float[Array, "samples free"], Float[Array, " samples"], Float[Array, "moves samples"]]:
    """Walk each log τ and then move along each axis, or do so in reverse: the whole is reversible.

    Returns the new τ; a threshold that any rise in the full log-likelihood must pass, if `totals` only stand
    in for it; and which moves were accepted, the walks first.
    """
    backwards, last, for_moves = uniforms
    n_free = tau.shape[1]
    # Move m walks component m, or else goes along axis m − n_free. Each table is 0 for the other kind.
    numbers = jnp.arange(2 * n_free - 1, dtype=jnp.int32)
    origins = _centres(target, totals, geometry) + (geometry.duals * geometry.reference[None]).sum(2)
    tables = [numbers, jnp.pad(step_sizes.T, ((0, n_free - 1), (0, 0)))] + [
        jnp.pad(table, [(n_free, 0)] + [(0, 0)] * (table.ndim - 1))
        for table in (geometry.axes, geometry.duals, origins)
    ]

    def move(now: tuple, inputs: tuple[Array, ...]) -> tuple[tuple, None]:
        (tau, fractions, rise, record), (number, size, axis, dual, origin, (uniform, threshold)) = now, inputs
        jump = size * draws.normal(uniform)
        growth = jnp.where(jnp.arange(n_free)[None] == number, jnp.expm1(jump)[:, None], 0)
        goal = jnp.where(number < n_free, 0, (2 * uniform - 1) * lax.rsqrt(2 * uniform * (1 - uniform)))
        total = tau.sum(1, keepdims=True)
        position = (dual * tau).sum(1) / total[:, 0] - origin
        proposal = tau + tau * growth + total * (goal - position)[:, None] * axis

        moved = totals.fractions(target, proposal)
        gain = log_ratio(totals, moved, fractions)
        if target.cells is not None and target.purity is None:
            gain += totals.tilt * (proposal[:, 0] / proposal.sum(1) - tau[:, 0] / total[:, 0])
        prior = jnp.where(proposal > 0, (target.shapes[None] - 1) * jnp.log(proposal / tau), -jnp.inf)
        hastings = _log_jacobian(jump) + _log_student(position) - _log_student(goal)
        accepted = jnp.log(threshold) < gain + (prior + tau - proposal).sum(1) + hastings
        keep = accepted[:, None]
        tau, fractions = jnp.where(keep, proposal, tau), jnp.where(keep, moved, fractions)
        record += (numbers[:, None] == number) & accepted[None]
        return (tau, fractions, rise + jnp.where(accepted, gain, 0), record), None

    tables = [jnp.where(backwards < 0.5, table[::-1], table) for table in tables]
    start = tau, totals.fractions(target, tau), jnp.log(last), jnp.zeros_like(for_moves[:, 0])
    (tau, _, threshold, accepted), _ = lax.scan(move, start, (*tables, for_moves))
    return tau, threshold, accepted


def _log_jacobian(jumps: Array) -> Array:
    """log(τ′ / τ), for a walk made on log τ."""
    return jumps


def _log_student(position: Array) -> Array:
    """The proposal along an axis: Student's t with two degrees of freedom, scaled to 1 at its centre."""
    return -1.5 * jnp.log1p(position**2 / 2)


def _linearise(target: Target, totals: Totals, shares: Array) -> tuple[Array, Array]:
    """The fractions, [samples, rows], and their slopes in the shares, [samples or 1, free, rows]."""
    fractions, design = totals.fractions(target, shares), design_of(target, totals.rows)
    if target.purity is None:
        return fractions, design[None]
    return fractions, target.purity[:, None, None] * design[None, 1:]


def _centres(target: Target, totals: Totals, geometry: Geometry) -> Array:
    """[axes, samples]: where a Newton step from the reference puts the mean, given these genotypes."""
    fractions, slopes = _linearise(target, totals, geometry.reference)
    pull = totals.alt / fractions - totals.ref / (1 - fractions)
    gradient = (slopes * pull[:, None]).sum(2) + target.shapes[None] / geometry.reference
    gradient += jnp.pad(totals.tilt[:, None], ((0, 0), (0, gradient.shape[1] - 1)))
    return (geometry.axes * gradient[None]).sum(2)
