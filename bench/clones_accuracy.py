"""Accuracy of clone fits on public data and on simulations: `python -m bench.clones_accuracy [TUMOURS]`."""

import sys
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.optimize import linear_sum_assignment

import jaxgene as jg
from bench.harness import DATA, has_data
from jaxgene.clones.result import CloneFit

SEEDS = range(10)


class Check(NamedTuple):
    """A figure and the range it should be in."""

    what: str
    value: float
    least: float = -np.inf
    most: float = np.inf


def rand_index(first: Any, second: Any) -> float:
    """The adjusted Rand index of two labellings."""
    table = pd.crosstab(np.asarray(first), np.asarray(second)).to_numpy()
    both, rows, columns, total = (
        (counts * (counts - 1) / 2).sum() for counts in (table, table.sum(1), table.sum(0), table.sum())
    )
    chance = rows * columns / total
    return float((both - chance) / ((rows + columns) / 2 - chance))


def match(fit: CloneFit, truth: pd.DataFrame) -> tuple[int, np.ndarray]:
    """True genotype entries that the fit has, when clones are best paired, and the fit's clone for each."""
    found = fit.genotypes.loc[truth.index].to_numpy()
    agree = (truth.to_numpy()[:, :, None] == found[:, None]).sum(0)
    rows, columns = linear_sum_assignment(-agree)
    return int(agree[rows, columns].sum()), columns


def public() -> Iterator[Check]:
    folder = DATA / "clones"
    for name, least in (("mixing", 540), ("bayclone", 400)):
        counts = jg.read_counts(folder / name / "counts.tsv")
        truth = pd.read_table(folder / name / "true_genotypes.tsv", index_col=0)
        fits = [jg.fit_clones(counts, seed=seed) for seed in SEEDS]
        yield Check(f"{name}: seeds that give 4 clones", sum(fit.n_clones == 4 for fit in fits), len(SEEDS))
        yield Check(f"{name}: genotypes right, worst seed", min(match(fit, truth)[0] for fit in fits), least)

    counts = jg.read_counts(folder / "breast" / "counts.tsv")
    fits = [jg.fit_clones(counts, n_clones=3, refine=False, error_rate=0.01, seed=seed) for seed in SEEDS]
    worst = max(fit.negative_log_likelihood for fit in fits)
    yield Check("breast: negative log-likelihood, worst seed", worst, most=175_253)

    truth = pd.read_table(folder / "tree6599" / "true_genotypes.tsv", index_col=0).astype(str).sum(axis=1)
    table = pd.read_table(folder / "pyclone" / "synthetic.tsv")
    for name, source, labels, least in (
        ("tree6599", folder / "tree6599" / "counts.tsv.gz", truth, 0.97),
        ("synthetic", table.iloc[:, :8], table.groupby("mutation_id")["cluster"].first(), 0.90),
    ):
        counts = jg.read_counts(source)
        indices = [
            rand_index(jg.fit_clones(counts, seed=seed).groups[labels.index], labels) for seed in SEEDS
        ]
        yield Check(f"{name}: adjusted Rand index, worst seed", min(indices), least)


def recovery(settings: list[dict], model: str = "subclone") -> pd.DataFrame:
    """For each simulated tumour: whether C is right, the share of genotypes right, the proportions' error."""
    tumours = [jg.simulate_tumour(model=model, **setting) for setting in settings]
    rows = []
    for tumour, fit in zip(tumours, jg.fit_tumours([t.counts for t in tumours], model=model), strict=True):
        right, order = match(fit, tumour.genotypes)
        same = fit.n_clones == tumour.genotypes.shape[1]
        errors = (
            fit.proportions.to_numpy()[:, [0, *order + 1]] - tumour.proportions.to_numpy() if same else np.nan
        )
        rows.append((same, right / tumour.genotypes.size, np.abs(errors).mean()))
    return pd.DataFrame(rows, columns=["same", "genotypes", "proportions"])


def simulated(n_tumours: int) -> Iterator[Check]:
    rng = np.random.default_rng(2015)

    def tree(**more: Any) -> dict:
        return {
            "n_clones": int(rng.integers(3, 7)),
            "n_samples": int(rng.integers(8, 21)),
            "n_mutations": int(rng.integers(130, 257)),
            "depth": rng.choice([100, 200, 500]),
            "error_rate": 10 ** rng.uniform(-4, -2),
            "normal_share": rng.uniform(0.1, 0.6),
            "concentration": rng.choice([0.5, 1, 2, 4]),
            "seed": int(rng.integers(2**31)),
        } | more

    for name, settings in {
        "trees": [tree() for _ in range(n_tumours)],
        "trees with private clones": [tree(n_private=1 + turn % 2) for turn in range(n_tumours)],
        "overdispersed trees": [tree(dispersion=0.005) for _ in range(n_tumours // 2)],
        "trees with copy number": [tree(copy_number=True, n_samples=12) for _ in range(n_tumours // 2)],
    }.items():
        found = recovery(settings)
        whole = found["same"] & (found["genotypes"] >= 0.98) & (found["proportions"] <= 0.02)
        yield Check(f"{name}: share with the true C", found["same"].mean(), 0.95)
        yield Check(f"{name}: genotypes right, mean", found["genotypes"].mean(), 0.98)
        yield Check(f"{name}: error in proportions, mean", found["proportions"].mean(), most=0.02)
        yield Check(f"{name}: share that meet all three on their own", whole.mean())

    nested = {"n_mutations": 80, "n_samples": 25, "depth": 50, "structure": "nested", "error_rate": 0.01}
    settings = [
        nested | {"normal_share": 0.05, "concentration": 3, "seed": seed} for seed in range(n_tumours // 2)
    ]
    found = recovery(settings, "haplotype")
    yield Check(
        "nested haplotypes: share recovered exactly", (found["same"] & (found["genotypes"] == 1)).mean(), 1
    )


def crowded(n_tumours: int) -> Iterator[Check]:
    """Every genotype entry is drawn on its own, so groups overlap and some calls must be wrong."""
    shared = {"n_mutations": 120, "n_samples": 8, "structure": "free", "dispersion": 0.005}
    settings = [
        shared | {"n_clones": 3 + seed % 2, "depth": (30, 100, 300)[seed % 3], "seed": seed}
        for seed in range(n_tumours)
    ]
    found = recovery(settings)
    yield Check("free genotypes: share with the true C", found["same"].mean())
    yield Check("free genotypes: genotypes right, mean", found["genotypes"].mean())
    yield Check("free genotypes: error in proportions, mean", found["proportions"].mean())


def main(n_tumours: int = 100) -> int:
    print("| Check | Figure | Target |\n|---|---|---|")
    missed = 0
    for checks in (public() if has_data() else (), simulated(n_tumours), crowded(n_tumours)):
        for what, value, least, most in checks:
            target = f"≥ {least:g}" if least > -np.inf else f"≤ {most:g}" if most < np.inf else ""
            miss = not least <= value <= most
            missed += miss
            print(
                f"| {what} | {round(value, 3 if value < 1000 else 1)} | {target}{' missed' * miss} |",
                flush=True,
            )
    return missed > 0


if __name__ == "__main__":
    sys.exit(main(*map(int, sys.argv[1:])))
