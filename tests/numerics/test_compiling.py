"""What a run compiles, and what it imports."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import polars as pl
from simulated import correlated, hide

import gapfit
from gapfit.jobs.precompile import compile_everything
from gapfit.numerics.kernels import fill_rows

LATER_RUNS = """
import sys
from gapfit.cli import main

def signatures():
    modules = [m for name, m in list(sys.modules.items()) if name.startswith("gapfit.numerics")]
    kernels = {k for m in modules for k in vars(m).values() if hasattr(k, "py_func")}
    return {k: set(k.signatures) for k in kernels}

main("fill t.csv -o out.csv --method gaussian".split())
print("FIRST", *(k.__name__ for k, types in signatures().items() if types))
print("IMPORTED", *sys.modules)
main(["precompile"])
warmed = signatures()
for kernel, types in warmed.items():
    assert types or "series" in kernel.__module__ or kernel.targetoptions.get("forceinline"), kernel
    assert len({t for t in types if "float32" not in str(t)}) <= 1, kernel
main("fill t.csv -o again.csv --method mixture --level 0.9".split())
main("pca t.csv -o m.gapfit --method projection --no-ordered".split())
main("monitor m.gapfit t.parquet -o verdicts.csv --repair".split())
main("pca t.csv -o m.gapfit --ordered".split())
main("monitor m.gapfit t.parquet -o verdicts.csv --repair".split())
assert signatures() == warmed
"""


def test_a_run_loads_only_what_it_needs_and_precompile_loads_the_rest(rng, tmp_path):
    """A copy of the cache lacks one kernel. Compiling them all afresh would show no more."""
    compile_everything()
    package = shutil.copytree(Path(gapfit.__file__).parent, tmp_path / "gapfit")
    for cached in package.rglob("kernels.first_values_*"):
        cached.unlink()
    table = pl.DataFrame(hide(rng, correlated(rng, 200, 5), 0.1)).fill_nan(None)
    table.write_csv(tmp_path / "t.csv")
    table.cast(pl.Float32).write_parquet(tmp_path / "t.parquet")
    environment = os.environ | {"PYTHONPATH": str(tmp_path), "NUMBA_CACHE_DIR": ""}
    command = [sys.executable, "-c", LATER_RUNS]
    done = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert done.stderr.count("is compiling") == 1
    said = {words[0]: set(words) for words in map(str.split, done.stdout.splitlines()) if words}
    assert "fill_rows" in said["FIRST"]
    unneeded = {"fill_sparse_rows", "mixture_rows", "leave_one_out_rows", "read_rows"}
    assert not said["FIRST"] & unneeded
    unused = {"chardet", "matplotlib", "gapfit.store", "gapfit.predict", "gapfit.latent"}
    assert not said["IMPORTED"] & unused


def test_an_edit_to_a_helpers_file_renames_the_cache_of_loops_in_other_files(tmp_path):
    ignore = shutil.ignore_patterns("__pycache__")
    package = shutil.copytree(Path(gapfit.__file__).parent, tmp_path / "gapfit", ignore=ignore)
    with (package / "numerics" / "lane_cholesky.py").open("a") as file:
        file.write("LEAST_PIVOT = 1\n")
    code = "from gapfit.numerics.kernels import fill_rows as f\n"
    code += "print(f._cache._cache_file._index_name)"
    environment = os.environ | {"PYTHONPATH": str(tmp_path)}
    edited = subprocess.check_output([sys.executable, "-c", code], env=environment, text=True)
    assert edited.startswith("kernels.fill_rows")
    assert edited.strip() != fill_rows._cache._cache_file._index_name


def test_the_overview_of_commands_imports_no_library():
    code = "import sys; from gapfit.cli import main; main(['--help']); print(sorted(sys.modules))"
    said = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout
    assert "  monitor  " in said
    assert not any(f"'{name}'" in said for name in ("numpy", "cyclopts", "rich"))
