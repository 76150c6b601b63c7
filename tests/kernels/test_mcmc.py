"""The sampler against posteriors worked out by enumeration, and against its own prior."""

from functools import partial
from itertools import product

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import special, stats

from jaxgene.kernels.likelihood import Cells, Noise
from jaxgene.kernels.mcmc import draws, driver, sampler, weights
from jaxgene.kernels.mcmc.target import NoisePrior, PatternPrior, Target, weights_of

# [samples, mutations]. One cell is unobserved. The kernels also get a column of padding.
DEPTH = np.array([[12, 9, 14], [10, 0, 8]])
ALT = np.array([[6, 1, 3], [2, 0, 5]])
# Unequal, so that exchanging the clones changes the posterior.
SHAPES = np.array([2.0, 1.0, 3.0])
PURITY = np.array([0.9, 0.6])
GAIN = np.array([[1.0, 1.6, 0.7], [1.0, 1.6, 0.7]])
ERROR_RATE, DISPERSION, SPREAD = 0.05, 0.08, 0.7


def single(values):
    return jnp.asarray(values, jnp.float32)


def padded(values):
    return single(np.pad(values, ((0, 0), (0, 1))))


def genotype_table(ploidy):
    return np.array(list(product(range(ploidy + 1), repeat=2)))


def pattern_shapes(n_patterns):
    return np.eye(n_patterns)[1] * 0.8, np.arange(1, n_patterns + 1) / (n_patterns * (n_patterns + 1) / 2)


def make_target(ploidy, prior, likelihood="binomial", table=True):
    patterns = genotype_table(ploidy) / ploidy
    target = Target(
        reads=jnp.stack([padded(ALT), padded(DEPTH - ALT)]),
        cells=None,
        noise=Noise(*single([ERROR_RATE, 0, 0])),
        present=single([1, 1, 1, 0]),
        levels=single(np.arange(ploidy + 1) / ploidy),
        patterns=single(patterns) if table else None,
        pattern_prior=None,
        may_be_empty=jnp.zeros(2, bool),
        shapes=single(SHAPES),
        purity=None,
    )
    if prior == "patterns":
        target = target._replace(
            pattern_prior=PatternPrior(*map(single, (*pattern_shapes(len(patterns)), 2, 1)))
        )
    elif table:
        # Too few for some states, in which the weights must rest.
        target = target._replace(slots=jnp.zeros(2 if ploidy == 2 else 3, bool))
    if likelihood == "error rate":
        return target._replace(noise_prior=NoisePrior(single([ERROR_RATE, 1, 1]), single([SPREAD, 0, 0])))
    if likelihood == "full":
        nothing = padded(0 * GAIN)
        return target._replace(
            cells=Cells(*target.reads, None, padded(GAIN)[None], nothing[None], nothing),
            noise=Noise(*single([ERROR_RATE, 0, DISPERSION])),
            noise_prior=NoisePrior(single([1, 1, DISPERSION]), single([0, 0, SPREAD])),
            shapes=single(SHAPES[1:]),
            purity=single(PURITY),
        )
    return target


def feature_prior(z, ploidy):
    """Section E, with each clone's chance of one copy integrated out. `z` is [states, mutations, clones]."""
    carriers, ones = (z > 0).sum(1), (z == 1).sum(1)
    prior = special.beta(np.maximum(carriers, 1), z.shape[1] - carriers + 1) * (carriers > 0)
    return (prior * (special.beta(ones + 1, carriers - ones + 1) if ploidy == 2 else 1)).prod(1)


def pattern_prior(rows, n_patterns):
    anchors, base = pattern_shapes(n_patterns)
    sizes = (rows[:, :, None] == np.arange(n_patterns)).sum(1)
    prior = 0
    for score in np.linspace(-5, 5, 41):
        shapes = anchors + 2 * np.exp(score) * base
        prior += stats.norm.pdf(score) * special.poch(shapes, sizes).prod(1) / special.poch(shapes.sum(), 3)
    return prior


def exact_posterior(ploidy, prior, likelihood):
    """P(z = each value), E w, E w² and the mean of any sampled noise, by enumeration and quadrature."""
    table = genotype_table(ploidy)
    rows = np.array(list(product(range(len(table)), repeat=3)))
    z = table[rows]
    mass = feature_prior(z, ploidy) if prior == "features" else pattern_prior(rows, len(table))
    nodes, sizes = special.roots_sh_legendre(24)
    if likelihood == "full":
        grids = [np.column_stack([1 - p + 0 * nodes, p * nodes, p * (1 - nodes)]) for p in PURITY]
        sizes = sizes * stats.beta.pdf(nodes, *SHAPES[1:])
    else:
        first, rest = (part.ravel() for part in np.meshgrid(nodes, nodes, indexing="ij"))
        grids = [np.column_stack([first, (1 - first) * rest, (1 - first) * (1 - rest)])] * 2
        sizes = np.outer(sizes, sizes).ravel() * (1 - first) * stats.dirichlet.pdf(grids[0].T, SHAPES)

    centre = DISPERSION if likelihood == "full" else ERROR_RATE
    scores, chances = special.roots_sh_legendre(12)
    scores = scores * (4.5 + np.log(0.25 / centre) / SPREAD) - 4.5
    noises = zip(centre * np.exp(SPREAD * scores), chances * stats.norm.pdf(scores), strict=True)
    sums = 0
    for noise, chance in [(ERROR_RATE, 1)] if likelihood == "binomial" else noises:
        evidence, moments = [], []
        for alt, depth, gain, w in zip(ALT, DEPTH, GAIN, grids, strict=True):
            fraction = (table / ploidy @ w[:, 1:].T)[None]
            alt, depth = alt[:, None, None], depth[:, None, None]
            if likelihood == "full":
                p = np.minimum(ERROR_RATE * w[:, 0] + np.minimum(gain[:, None, None] * fraction, 1), 1 - 1e-7)
                cells = stats.betabinom.pmf(alt, depth, p * (1 / noise - 1), (1 - p) * (1 / noise - 1))
            else:
                cells = stats.binom.pmf(alt, depth, noise * w[:, 0] + fraction)
            density = cells[np.arange(3), rows].prod(1) * sizes
            evidence.append(density.sum(1))
            moments.append(density @ np.hstack([w, w**2]) / density.sum(1, keepdims=True))
        entries = (z[..., None] == np.arange(ploidy + 1)).reshape(len(z), -1)
        sums += (
            chance
            * mass
            * np.prod(evidence, 0)
            @ np.column_stack([np.ones(len(z)), entries, *moments, noise + 0 * mass])
        )
    return sums[1:] / sums[0]


def simulate_chains(target, n_chains=128, n_sweeps=1600):
    """Each chain's means of what `exact_posterior` gives."""
    state = sampler.start(target, target.levels[1] * single(np.ones((2, 4))), jnp.tile(target.shapes, (2, 1)))
    tuning = sampler.tune(target, state, state.tau / target.shapes.sum())

    def sweep(state, key):
        state, _ = sampler.step(key, state, target, tuning)
        w = weights_of(target, state.tau)
        entries = state.genotypes.T[:3, :, None] == target.levels[None, None]
        noise = state.noise[0 if target.cells is None else 2]
        return state, jnp.concatenate([entries.ravel(), jnp.hstack([w, w**2]).ravel(), noise[None]])

    keys = jax.random.split(jax.random.key(0), (n_chains, n_sweeps))
    return jax.vmap(lambda keys: jax.lax.scan(sweep, state, keys)[1][n_sweeps // 4 :].mean(0))(keys)


def assert_exact(means, *model):
    means = np.asarray(means, float)
    error = means.std(0, ddof=1) / np.sqrt(len(means))
    assert error.max() < 0.01
    np.testing.assert_array_less(np.abs(means.mean(0) - exact_posterior(*model)), 4 * error + 1e-5)


@pytest.mark.parametrize(
    ("ploidy", "prior", "likelihood", "table"),
    [
        (1, "features", "binomial", True),
        (2, "features", "binomial", True),
        (2, "features", "binomial", False),
        (1, "patterns", "error rate", True),
        (2, "patterns", "full", True),
    ],
)
def test_marginals_match_enumeration(ploidy, prior, likelihood, table):
    target = make_target(ploidy, prior, likelihood, table)
    assert_exact(jax.jit(simulate_chains)(target), ploidy, prior, likelihood)


def test_the_move_with_genotypes_summed_out_keeps_the_posterior():
    """The sum leaves out five of the nine patterns, and the surrogate is far from exact for so few reads."""
    target = make_target(2, "patterns", "full")._replace(summed=jnp.zeros(4, bool))
    assert_exact(jax.jit(partial(simulate_chains, n_chains=96, n_sweeps=400))(target), 2, "patterns", "full")


def draw_from_prior(rng, size, n_mutations):
    """Subclones under the paper's prior, where a clone has m carriers with chance ∝ 1 / m."""
    chances = 1 / np.arange(1, n_mutations + 1)
    carriers = 1 + rng.choice(n_mutations, (size, 2, 1), p=chances / chances.sum())
    carried = rng.random((size, 2, n_mutations)).argsort(2) < carriers
    copies = 1 + (rng.random(carried.shape) < rng.random(carriers.shape))
    return carried * copies / 2, rng.gamma(SHAPES, size=(size, 2, 3))


def joint_statistics(z, tau, alt, depth):
    w = tau / tau.sum(2, keepdims=True)
    p = ERROR_RATE * w[:, :, :1] + w[:, :, 1:] @ z
    parts = w, w**2, np.log(tau), z.mean(2), (z > 0).mean(2), alt.mean(2), ((alt - depth * p) ** 2).mean(2)
    return np.hstack([part.reshape(len(z), -1) for part in parts])


def test_joint_distribution_is_kept_only_with_the_jacobian(monkeypatch):
    """Geweke (2004): redrawing the reads and stepping the sampler, in turn, must keep the prior."""
    size, depth, rng = 2000, 6, np.random.default_rng(0)
    model = make_target(2, "features")._replace(present=single(np.ones(4)), slots=None)

    @jax.jit
    def alternate(z, tau, jacobian):
        monkeypatch.setattr(weights, "_log_jacobian", lambda jumps: jacobian * jacobian_of(jumps))
        anywhere = sampler.start(model, single(np.ones((2, 4))), single(np.ones((2, 3))))
        tuning = sampler.tune(model, anywhere, anywhere.tau / 3)

        def sweep(state, keys):
            w = weights_of(model, state.tau)
            p = ERROR_RATE * w[:, :1] + w[:, 1:] @ state.genotypes
            alt = single(jax.random.uniform(keys[0], (depth, *p.shape)) < p[None]).sum(0)
            return sampler.step(keys[1], state, model._replace(reads=jnp.stack([alt, depth - alt])), tuning)[
                0
            ], alt

        def chain(z, tau, keys):
            end, alts = jax.lax.scan(sweep, sampler.start(model, z, tau), keys)
            return end.genotypes, end.tau, alts[-1]

        return jax.vmap(chain)(z, tau, jax.random.split(jax.random.key(1), (size, 25, 2)))

    jacobian_of = weights._log_jacobian
    z, tau = draw_from_prior(rng, 50 * size, 4)
    w = tau / tau.sum(2, keepdims=True)
    forward = joint_statistics(z, tau, rng.binomial(depth, ERROR_RATE * w[:, :, :1] + w[:, :, 1:] @ z), depth)

    def worst_score(jacobian):
        ends = alternate(*map(single, draw_from_prior(rng, size, 4)), jacobian)
        found = joint_statistics(*(np.asarray(end, float) for end in ends), depth)
        return np.abs(stats.ttest_ind(found, forward).statistic).max()

    assert worst_score(1.0) < 4
    assert worst_score(0.0) > 10


def test_gamma_variates_have_the_gamma_distribution():
    shapes = np.array([0.01, 0.5, 1, 7, 1e5])
    uniform = single(
        np.random.default_rng(0).uniform(1e-7, 1 - 1e-7, (draws.GAMMA_UNIFORMS, 20_000, len(shapes)))
    )
    logs = jax.jit(draws.log_gamma)(uniform, single(np.tile(shapes, (20_000, 1))))
    for shape, column in zip(shapes, np.asarray(logs, float).T, strict=True):
        assert stats.kstest(column, stats.loggamma(shape).cdf).pvalue > 1e-3


def test_categorical_draws_follow_their_scores_and_skip_the_impossible():
    chances = np.array([0, 3, 1, 0, 0, 0, 8, 2, 0, 5, 1, 0]) / 20
    scores = jnp.tile(jnp.log(single(chances))[:, None] - 500, (1, 50_000))
    uniform = single(np.random.default_rng(0).uniform(1e-7, 1 - 1e-7, (2, 50_000)))
    found = np.bincount(jax.jit(draws.categorical)(uniform, scores), minlength=12)
    assert not found[chances == 0].any()
    assert stats.chisquare(found[chances > 0], 50_000 * chances[chances > 0]).pvalue > 1e-3


def test_realigning_undoes_any_relabelling():
    rng = np.random.default_rng(0)
    calls, realign = single(rng.integers(3, size=(6, 40)) / 2), jax.jit(driver.realign)
    for _ in range(10):
        genotypes, order = calls[rng.permutation(6)], jnp.arange(6)
        for _ in range(8):
            order = realign(order, genotypes, calls)
        np.testing.assert_array_equal(genotypes[order], calls)
