"""What keeps a kernel fast on a GPU, and can be checked without one."""

from functools import partial

import jax
import numpy as np
import pytest
from jax.extend.core import subjaxprs

import jaxgene as jg
from jaxgene.kernels.count_tail import count_log_tail
from jaxgene.kernels.covariance import passenger_pair_covariance, permutation_pair_covariance
from jaxgene.kernels.flmeans import all_patterns, flmeans_restarts
from jaxgene.kernels.nulls import permutation_log_miss
from jaxgene.kernels.recursion import null_log_pmf
from jaxgene.kernels.uncertain_rate import Window, average_log_tail
from jaxgene.kernels.weighted_fourier import fourier_log_tail
from jaxgene.kernels.weighted_grid import grid_log_tail


def equations(jaxpr):
    yield from jaxpr.eqns
    for inner in subjaxprs(jaxpr):
        yield from equations(inner)


def longest_scan(traced):
    return max(
        (step.params["length"] for step in equations(traced.jaxpr.jaxpr) if step.primitive.name == "scan"),
        default=0,
    )


def traced_kernels(n_samples):
    q, t, reads = np.zeros((4, n_samples)), np.zeros(4), np.zeros((50, n_samples))
    restarts = jax.jit(partial(flmeans_restarts, n_restarts=4))
    yield count_log_tail.trace(q, t)
    yield fourier_log_tail.trace(q, q, t)
    yield grid_log_tail.trace(q, q, t)
    yield permutation_log_miss.trace(t, q[0], 20_000)
    yield average_log_tail.trace(q[:, :6], t, t, Window(t, t), t, t)
    yield jax.jit(passenger_pair_covariance).trace(q, q)
    yield jax.jit(permutation_pair_covariance).trace(q, q, q, q)
    yield restarts.trace(jax.random.key(0), reads, reads, all_patterns(3, 1))


def test_kernels_lower_for_cuda_with_no_host_call_no_step_per_sample_and_no_float_scatter(x64):
    for traced in traced_kernels(1024):
        assert "callback" not in traced.lower(lowering_platforms=("cuda",)).as_text()
        assert longest_scan(traced) <= 16
        scattered = [
            step.outvars[0].aval
            for step in equations(traced.jaxpr.jaxpr)
            if step.primitive.name == "scatter-add"
        ]
        assert all(np.issubdtype(values.dtype, np.integer) for values in scattered)
    assert longest_scan(null_log_pmf.trace(np.zeros((4, 1024)))) == 1024


@pytest.mark.parametrize("null", ["passenger", "permutation"])
def test_a_second_cohort_of_similar_size_compiles_nothing(null, caplog):
    for seed, n_samples in enumerate([120, 97]):
        simulated = jg.simulate_cohort(
            n_samples=n_samples, n_sets=200 + 50 * seed, planted_share=0.4, seed=seed
        )
        with jax.log_compiles(bool(seed)):
            jg.score_gene_sets(simulated.cohort, simulated.sets, null=null)
    assert "Compiling" not in caplog.text
    with jax.log_compiles():
        jax.jit(lambda x: x + 1)(1)
    assert "Compiling" in caplog.text
