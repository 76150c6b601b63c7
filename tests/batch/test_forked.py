import os
import subprocess
import sys
from pathlib import Path

import pytest

from jaxgene.batch.forked import forked
from jaxgene.cli.main import run

SCRIPT = """
import os
from jaxgene.batch.forked import forked

parent = os.getpid()
def where(): return "here" if os.getpid() == parent else "child"
def refuse(): raise ValueError(where())
def die(): return where() if os.getpid() == parent else os._exit(1)

with forked([where, refuse, die, lambda: None]) as (first, second, third, nothing):
    try:
        second()
    except ValueError as error:
        print(error, first(), nothing(), third(), first())
try:
    os.wait()
except ChildProcessError:
    print("reaped")
"""


@pytest.mark.skipif(sys.platform != "linux" or len(os.sched_getaffinity(0)) < 2, reason="nothing is forked")
def test_reads_are_made_in_a_child_and_here_if_they_fail_or_it_dies():
    output = subprocess.check_output([sys.executable, "-W", "error", "-c", SCRIPT], text=True, timeout=60)
    assert output == "here child None here here\nreaped\n"


def test_a_process_that_has_jax_is_never_forked():
    with forked([os.getpid, os.getpid]) as reads:
        assert reads[0]() == os.getpid()


def test_the_command_gives_the_files_of_a_run_in_this_process_cold_and_warm(mafs, contents, tmp_path):
    Path("bad.maf").write_text("gene\n")
    arguments = ["genesets", *mafs[:2], "bad.maf", "--gmt", "sets.gmt", "--no-report", "--out"]
    assert run([*arguments, "here"]) == 2
    env = {name: value for name, value in os.environ.items() if name != "JAX_COMPILATION_CACHE_DIR"}
    for out in ("cold", "warm"):
        done = subprocess.run(
            [sys.executable, "-m", "jaxgene", *arguments, out],
            env=env | {"XDG_CACHE_HOME": str(tmp_path), "JAX_LOG_COMPILES": "1"},
            capture_output=True,
            text=True,
        )
        assert done.returncode == 2 and done.stderr.count("bad failed") == 1
        assert ("Compiling" in done.stderr) == (out == "cold")
        assert contents(out) == contents("here")
