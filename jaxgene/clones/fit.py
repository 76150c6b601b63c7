"""Finding a tumour's clones."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from numbers import Integral, Real
from typing import Any

import jax
import numpy as np
import optax

from jaxgene import limits
from jaxgene.clones.counts import ReadCounts
from jaxgene.clones.crowded import crowded_fits
from jaxgene.clones.finish import Refined, converge, refine_fit, trace_path
from jaxgene.clones.pools import (
    error_floor,
    find_clusters,
    informative_reads,
    needs_two_copies,
    pool_groups,
    pool_mutations,
)
from jaxgene.clones.result import CloneFit, FitOptions
from jaxgene.clones.schedule import Task, run_tasks
from jaxgene.clones.search import Search
from jaxgene.clones.summary import Outcome, summarise
from jaxgene.clones.tumour import MOST_SLOTS, Groups, Start, Tumour
from jaxgene.errors import InputError
from jaxgene.kernels.weights import NEWTON

Progress = Callable[[int, int], None]
_STAGES = 4


def fit_clones(
    counts: ReadCounts,
    *,
    model: str = "subclone",
    n_clones: int | None = None,
    penalty: float | None = None,
    refine: bool = True,
    restarts: int | None = None,
    error_rate: float | None = None,
    optimizer: optax.GradientTransformation | None = None,
    seed: int = 0,
    progress: Progress | None = None,
) -> CloneFit:
    """Find the clones in one tumour, their genotypes, and their proportions in each sample.

    The search is the FL-means of Xu et al. (2015). By default the best fits are then refined under a
    beta-binomial with learned pattern frequencies, and the number of clones is chosen by description
    length. `refine=False, error_rate=0.01`, with `penalty` or `n_clones`, gives the paper's estimator.

    Args:
        counts: From `read_counts`. Copy number, purity and `var_read_prob` are used if it has them.
        model: "subclone", with genotypes 0, 1 and 2, or "haplotype", with 0 and 1.
        n_clones: The number of clones, if it is known.
        penalty: The paper's λ², the price of a clone in Q, in place of `n_clones`.
        refine: Whether to refine the fit. If not, it is the one with the lowest Q.
        restarts: The first starts at each number of clones; more follow around the best fits.
        error_rate: The variant fraction among the background's reads. By default it is estimated.
        optimizer: Any Optax optimiser, for the weights. The default is `kernels.weights.NEWTON`.
        seed: The same seed gives the same answer, in whatever order the counts come.
        progress: Called with the steps done and their total.
    """
    options = FitOptions(model, n_clones, penalty, refine, restarts, error_rate, seed=seed)
    return _fit_all([counts], options, optimizer, progress, together=1)[0]


def fit_tumours(
    tumours: Sequence[ReadCounts],
    *,
    optimizer: optax.GradientTransformation | None = None,
    progress: Progress | None = None,
    together: int | None = None,
    **options: Any,
) -> list[CloneFit]:
    """`fit_clones` for each tumour, with any of its options. Tumours of similar size share compiled code.

    Args:
        together: The most tumours in one vmapped call: by default 32 on an accelerator, and 1 on the CPU,
            where waiting for the slowest of them costs more than sharing a call saves.
    """
    return _fit_all(tumours, FitOptions(**options), optimizer, progress, together)


def _fit_all(
    tumours: Sequence[ReadCounts],
    options: FitOptions,
    optimizer: optax.GradientTransformation | None,
    progress: Progress | None,
    together: int | None,
) -> list[CloneFit]:
    if optimizer is not None and not isinstance(optimizer, optax.GradientTransformation):
        raise InputError(f"optimizer must be from Optax, such as optax.adam(0.1), not {optimizer!r}.")
    name = "newton" if optimizer is None or optimizer is NEWTON else "custom"
    options = check_options(replace(options, optimizer=name))
    if together is None:
        together = (
            1 if jax.default_backend() == "cpu" else 2 ** min(max(len(tumours) // 4, 1).bit_length() - 1, 5)
        )
    elif not isinstance(together, Integral) or together < 1:
        raise InputError(f"together must be a whole number of at least 1, not {together!r}.")
    for counts in tumours:
        check_tumour(counts, options)
    done = 0

    def advance() -> None:
        nonlocal done
        done += 1
        if progress:
            progress(done, _STAGES * len(tumours))

    order = sorted(range(len(tumours)), key=lambda place: tumours[place].depth.shape[::-1])
    tasks = (_fit(tumours[place], options, optimizer or NEWTON, advance) for place in order)
    with jax.enable_x64():
        fits = {order[place]: fit for place, fit in run_tasks(tasks, together)}
    return [fits[place] for place in range(len(tumours))]


def check_options(options: FitOptions) -> FitOptions:
    """The options as plain Python values, or an `InputError`."""
    if options.model not in ("subclone", "haplotype"):
        raise InputError(f"model must be 'subclone' or 'haplotype', not {options.model!r}.")
    if options.n_clones is not None and options.penalty is not None:
        raise InputError("Give n_clones or penalty, not both: the penalty chooses the number of clones.")
    plain: dict = {}
    for name, kind, least, most, wanted in (
        ("n_clones", Integral, 1, np.inf, "a whole number of at least 1"),
        ("restarts", Integral, 1, np.inf, "a whole number of at least 1"),
        ("seed", Integral, 0, np.inf, "a whole number of at least 0"),
        ("penalty", Real, 0, np.inf, "a finite number of at least 0"),
        ("error_rate", Real, 0, 0.5, "a fraction from 0 to below 0.5, such as 0.001"),
    ):
        value = getattr(options, name)
        if value is None and name != "seed":
            continue
        if not isinstance(value, kind) or not least <= value < most:  # type: ignore[operator]
            raise InputError(f"{name} must be {wanted}, not {value!r}.")
        plain[name] = (int if kind is Integral else float)(value)  # type: ignore[call-overload]
    limits.CLONES.check(plain.get("n_clones", 1))
    limits.RESTARTS.check(plain.get("restarts", 1))
    return FitOptions(options.model, refine=bool(options.refine), optimizer=options.optimizer, **plain)


def check_tumour(counts: ReadCounts, options: FitOptions | None = None) -> None:
    """Raise the `InputError` that fitting this tumour would."""
    if not isinstance(counts, ReadCounts):
        raise InputError(
            f"Expected ReadCounts, not {type(counts).__name__}: pass it through read_counts first."
        )
    n_mutations, n_samples = counts.depth.shape
    limits.TUMOUR_SAMPLES.check(n_samples)
    limits.TUMOUR_CELLS.check(n_mutations * n_samples)
    impossible = ~((counts.alt_counts >= 0) & (counts.alt_counts <= counts.depth) & np.isfinite(counts.depth))
    if impossible.any():
        row, column = np.argwhere(impossible)[0]
        raise InputError(
            f"{counts.name}: mutation {counts.mutations[row]!r} has {counts.alt_counts[row, column]} variant "
            f"reads of {counts.depth[row, column]} in sample {counts.samples[column]!r}. Correct that row."
        )
    if not counts.alt_counts.any():
        raise InputError(f"{counts.name}: no mutation has a variant read, so there are no clones to find.")
    if options and options.n_clones and options.n_clones >= 2 ** min(n_mutations, 20):
        raise InputError(
            f"{counts.name}: {n_mutations} mutations cannot tell {options.n_clones} clones apart. "
            "Lower n_clones."
        )


def _fit(
    counts: ReadCounts,
    options: FitOptions,
    optimizer: optax.GradientTransformation,
    advance: Callable[[], None],
) -> Task[CloneFit]:
    tumour = Tumour(counts, options, optimizer)
    clusters = yield from find_clusters(tumour)
    tumour.calibrate(*error_floor(tumour, pool_groups(clusters)), float(clusters.mixture.dispersion))
    advance()
    wanted = options.n_clones if options.refine else None
    search = yield from _search(tumour, clusters, wanted)
    advance()
    search, refined = yield from _finish(tumour, search, clusters, wanted)
    winner = min(refined.values(), key=lambda fit: fit.score)
    offset = winner.score - search.best(winner.n_clones).score
    scores = {size: search.best(size).score + offset for size in search.sizes()}
    scores = {size: max(score, winner.score + 1) for size, score in scores.items()}
    scores |= {size: fit.score for size, fit in refined.items()}
    advance()

    n_clones = options.n_clones or winner.n_clones
    reads = tumour.corrected(winner.groups.evidence.gains)
    if not options.refine:
        labels = clusters.log_shares()[0].argmax(0)
        pools = pool_mutations(*reads, labels, MOST_SLOTS)
        search = Search(tumour, pools, tumour.max_copies, judged=False, known=search.known)
        yield from search.run(n_clones if options.penalty is None else None)
    path = yield from trace_path(tumour, search, reads, n_clones)
    if options.penalty is not None:
        n_clones = min(path, key=lambda size: path[size].value + size * options.penalty)  # type: ignore[operator]
    if options.refine and options.penalty is not None and n_clones != winner.n_clones:
        search = yield from _search(tumour, clusters, n_clones)
        search, refined = yield from _finish(tumour, search, clusters, n_clones)
        winner = min(refined.values(), key=lambda fit: fit.score)
    if options.refine:
        winner = yield from converge(tumour, winner)
    final = winner.called() if options.refine else path[n_clones]
    fit = summarise(counts, tumour, Outcome(final, n_clones, winner.groups, search, path, scores))
    advance()
    return fit


def _search(tumour: Tumour, clusters: Groups, n_clones: int | None) -> Task[Search]:
    """Search on the clusters, by the criterion; and again without z = 2, if the best fit may not need it."""
    pools = pool_groups(clusters)
    if n_clones and n_clones > len(pools.sizes):
        pools = pool_mutations(*informative_reads(tumour, clusters), pools.labels, 2 * n_clones)
    search = Search(tumour, pools, tumour.max_copies, judged=True)
    yield from search.run(n_clones)
    found = search.leader(n_clones)
    high = needs_two_copies(tumour, pools)
    doubled = (found.fit.genotypes == 2).any(1)
    if not doubled.any() or pools.sizes[high].sum() > 0.2 * tumour.n_mutations:
        return search
    if high.any() and np.average(doubled[~high], weights=pools.sizes[~high] + 1e-9) < 0.5:
        return search
    # Halving weights and doubling copies loosens the model, so it has to remove the misfit, not just trim
    # it. The few mutations that do need two copies get them when the fit is refined.
    rest = pools._replace(alt=pools.alt * ~high[:, None], ref=pools.ref * ~high[:, None])
    single = Search(tumour, rest, 1, judged=True)
    yield from single.run(n_clones)
    chance = max(len(pools.sizes) - found.fit.n_clones, 0) * tumour.n_samples / 2
    doubt = min(4 * max(found.misfit - chance, 0), search.n_cells / 2)
    return search if found.score + doubt < single.leader(n_clones).score else single


def _finish(
    tumour: Tumour, search: Search, clusters: Groups, n_clones: int | None
) -> Task[tuple[Search, dict[int, Refined]]]:
    """The best refined fits by their number of clones, and a search on pools that suit the very best."""
    refined = yield from _refine_best(tumour, search, clusters, n_clones)
    leader = min(refined.values(), key=lambda fit: fit.score)
    rivals = yield from crowded_fits(tumour, leader, n_clones)
    best = min(rivals, key=lambda fit: fit.score, default=leader)
    if best.score > leader.score - 1:
        return search, refined
    for fit in rivals:
        refined[fit.n_clones] = min(fit, refined.get(fit.n_clones, fit), key=lambda fit: fit.score)
    # The clusters joined unlike mutations, so the path and the other scores need new pools.
    known = Start(best.patterns, best.groups.mixture.weights, best.groups.mixture.errors)
    search = Search(tumour, pool_groups(best.groups), tumour.max_copies, judged=True, known=known)
    yield from search.run(best.n_clones)
    return search, refined


def _refine_best(
    tumour: Tumour, search: Search, clusters: Groups, n_clones: int | None
) -> Task[dict[int, Refined]]:
    """Refine the fits whose score on the pools is too close to the best to tell."""
    leaders = sorted((search.best(size) for size in search.sizes()), key=lambda found: found.score)
    log_shares = clusters.log_shares()[0]
    # Scores on pools overstate the cost of joining clusters that overlap.
    margin = 15 - (np.exp(log_shares) * log_shares).sum()
    close = [found for found in leaders[:3] if found.score < leaders[0].score + margin]
    refined = {}
    for found in [search.best(n_clones)] if n_clones else close:
        refined[found.fit.n_clones] = yield from refine_fit(tumour, search, found.fit, clusters)
    return refined
