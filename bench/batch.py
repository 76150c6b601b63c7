"""Batches: the 24 TCGA cohorts in one command, and 500 tumours in one command beside one command each.

Run alone, it also compares a posterior on one device and on four, which is too slow for the tests.
"""

import os
import sys
import tempfile
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from statistics import fmean

import numpy as np

import jaxgene as jg
from bench.harness import DATA, JAXGENE, Row, has_data, print_table, time_command

_MOST_MB = 4096
_N_TUMOURS = int(os.environ.get("JAXGENE_BENCH_TUMOURS", 500))
_N_SINGLE_RUNS = 5


def _check(holds: bool, claim: str) -> None:
    print(f"{claim}: {'yes' if holds else 'NO'}", file=sys.stderr)
    if not holds:
        raise SystemExit(1)


def _cohorts(folder: Path, env: dict[str, str]) -> Row:
    mafs = sorted((DATA / "tcga").glob("*.maf.gz"))
    gmts = [DATA / "genesets" / name for name in ("reactome.2021.gmt.gz", "go_bp.enrichr_2021.gmt.gz")]
    command = [JAXGENE, "genesets", *mafs, "--gmt", gmts[0], "--gmt", gmts[1], "--pooled", "--no-report"]
    usage = time_command([*command, "--out", folder / "tcga"], env)
    _check(usage.peak_mb <= _MOST_MB, f"{len(mafs)} cohorts in {usage.peak_mb:,.0f} MB, within {_MOST_MB:,}")
    sets = jg.read_gmt(gmts)
    singles = (jg.score_gene_sets(jg.read_maf(maf), sets) for maf in mafs)
    same = all(one.table.equals(jg.load_result(folder / "tcga" / one.name).table) for one in singles)
    _check(same, "Each cohort's table equals its single run's")
    return Row(f"{len(mafs)} cohorts and the pooled test, empty cache", usage.wall, peak_mb=usage.peak_mb)


def _tumour_files(folder: Path) -> list[Path]:
    """Tumours of 30 to 1,000 mutations, 2 to 12 samples and 2 to 5 clones."""
    rng, files = np.random.default_rng(0), []
    for seed in range(_N_TUMOURS):
        tumour = jg.simulate_tumour(
            n_mutations=int(np.exp(rng.uniform(np.log(30), np.log(1000)))),
            n_samples=int(rng.integers(2, 13)),
            n_clones=int(rng.integers(2, 6)),
            seed=seed,
        )
        files.append(folder / f"tumour_{seed}.tsv")
        jg.write_table(tumour.table, files[-1])
    return files


def _tumours(folder: Path, env: dict[str, str]) -> Row:
    """CPU time with a warm cache. The single commands' total is scaled up from the first few."""
    files, cache = _tumour_files(folder), Path(env["XDG_CACHE_HOME"], "jaxgene")

    def cpu_and_memory(inputs: list[Path]) -> tuple[float, float]:
        with tempfile.TemporaryDirectory(dir=folder) as out:
            return time_command([JAXGENE, "clones", *inputs, "--no-report", "--out", out], env)[1:]

    def compiled() -> Counter[str]:
        entries = [*cache.glob("*-cache"), *cache.glob("programs/*")]
        return Counter(entry.name.partition("-")[0] for entry in entries)

    cold, _ = cpu_and_memory(files)
    programs = compiled()
    warm, peak_mb = cpu_and_memory(files)
    singles = fmean([cpu_and_memory([file])[0] for file in files[:_N_SINGLE_RUNS]]) * len(files)
    print(f"{len(files)} tumours compiled {programs.total()} programs: {dict(programs)}", file=sys.stderr)
    _check(bool(programs) and compiled() == programs, "Later runs compiled nothing")
    work = f"{len(files)} tumours in one command, CPU time"
    return Row(work, warm, singles, "one command each", 10, cold - warm, peak_mb)


def _posterior_on_four_devices(folder: Path, env: dict[str, str]) -> None:
    jg.write_table(jg.simulate_tumour().table, folder / "tumour.tsv")
    tables = []
    for count in ("1", "4"):
        command = [
            JAXGENE,
            "clones",
            folder / "tumour.tsv",
            "--posterior",
            "--no-report",
            "--out",
            folder / count,
        ]
        time_command(command, env | {"JAX_PLATFORMS": "cpu", "JAX_NUM_CPU_DEVICES": count})
        tables.append(jg.load_posterior(folder / count / "tumour").proportions)
    error = np.sqrt(sum(table["sd"] ** 2 / table["ess"] for table in tables))
    gap = (abs(tables[0]["mean"] - tables[1]["mean"]) / error).max()
    _check(
        gap <= 5, f"Posterior means on one device and four are {gap:.2g} Monte Carlo errors apart, within 5"
    )


def rows() -> Iterator[Row]:
    for measure in (_cohorts, _tumours) if has_data() else (_tumours,):
        with tempfile.TemporaryDirectory() as folder:
            yield measure(Path(folder), {"XDG_CACHE_HOME": folder})


if __name__ == "__main__":
    print_table(rows())
    with tempfile.TemporaryDirectory() as scratch:
        _posterior_on_four_devices(Path(scratch), {"XDG_CACHE_HOME": scratch})
