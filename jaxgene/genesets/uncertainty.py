"""p-values that allow for the uncertainty in a set's passenger rate."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from jaxgene.devices import map_blocks, shard
from jaxgene.genesets.tails import Tails
from jaxgene.kernels.uncertain_rate import Window, average_log_tail
from jaxgene.programs import kept

_NODES = np.arange(6)
_MOST_ROUNDS = 8
_average_tail = kept(average_log_tail)


class NullMoments(NamedTuple):
    """The mean and variance of T at a known rate, and the mean's slope against the log rate."""

    mean: np.ndarray
    variance: np.ndarray
    slope: np.ndarray


def averaged_tails(
    tails_at: Callable[[np.ndarray, np.ndarray], Tails],
    t: np.ndarray,
    n_altered: np.ndarray,
    moments: NullMoments,
    log_mean: np.ndarray,
    shape: np.ndarray,
) -> Tails:
    """Average each row's tail over a gamma rate. `tails_at(rows, log_rates)` gives tails at known rates.

    The nodes lie on lattices whose spacings are powers of two, so that rows with the same t share most
    of theirs, yet a row's nodes never depend on the other rows.
    """
    tails = Tails(np.zeros(len(t)), np.zeros(len(t)))
    pending = np.flatnonzero(t > 0)
    centre, width = _first_window(t, n_altered, moments, log_mean, shape)
    for _ in range(_MOST_ROUNDS):
        if not len(pending):
            break
        spacing = np.exp2(np.minimum(np.ceil(np.log2(1.5 * width)), 0))
        first = np.round(centre / spacing - _NODES.mean()) * spacing
        nodes = first[pending, None] + spacing[pending, None] * _NODES
        at_nodes = tails_at(np.repeat(pending, len(_NODES)), nodes.ravel())
        per_row = (values[pending] for values in (first, spacing, centre, width, log_mean, shape))
        tails.log_p[pending], found = _average(at_nodes.log_p.reshape(nodes.shape), *per_row)
        tails.error[pending] = at_nodes.error.reshape(nodes.shape)[:, 1:-1].max(1)

        moved = np.abs(found.centre - centre[pending]) > 1.5 * width[pending]
        resized = np.abs(np.log(found.width / width[pending])) > 0.5
        again = (moved | resized) & (tails.log_p[pending] < -1e-6)
        pending = pending[again]
        centre[pending], width[pending] = found.centre[again], found.width[again]
    return tails


def _average(*arrays: np.ndarray) -> tuple[np.ndarray, Window]:
    def compute(block: np.ndarray) -> tuple:
        log_tails, first, spacing, centre, width, log_mean, shape = (shard(a[block]) for a in arrays)
        return _average_tail(log_tails, first, spacing, Window(centre, width), log_mean, shape)

    return map_blocks(compute, np.arange(len(arrays[0])), 8192)


def _first_window(
    t: np.ndarray, n_altered: np.ndarray, moments: NullMoments, log_mean: np.ndarray, shape: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The gamma's conjugate update, by a Poisson count that says as much about the rate as T does."""
    gain = moments.slope / np.maximum(moments.variance, 1e-300)
    expected = gain * moments.slope
    observed = np.clip(expected + gain * (t - moments.mean), 0.5, np.maximum(n_altered, 0.5))
    return log_mean + np.log((shape + observed) / (shape + expected)), 1 / np.sqrt(shape + observed)
