"""Run every code block of the README and the manual, and keep the code to its conventions."""

import ast
import inspect
import os
import re
import shlex
import sys
import warnings
from pathlib import Path

import dask
import pytest
from click.testing import CliRunner

import vss_sc as vs
from vss_sc.cli import cli

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page):
    found = re.findall(r"^```(\S*)\n(.*?)^```$", page.read_text("utf-8"), re.MULTILINE | re.DOTALL)
    return [(language, code) for language, code in found if not language.startswith("{")]


@pytest.fixture
def slurm(tmp_path, monkeypatch):
    """Stand-ins for Slurm's commands, which run each job on this machine, on loopback."""
    for name, script in {
        "sbatch": 'cp "$1" "$1.sh"; setsid bash "$1.sh" >/dev/null 2>&1 & echo $!',
        "scancel": 'kill -- "-$1"',
    }.items():
        (tmp_path / name).write_text(f"#!/bin/bash\n{script}\n")
        (tmp_path / name).chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}{os.pathsep}{os.environ['PATH']}")
    with dask.config.set(
        {"jobqueue.slurm.scheduler-options": {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}}
    ):
        yield


@pytest.mark.skipif(sys.platform != "linux", reason="the stand-in for Slurm needs Linux")
@pytest.mark.parametrize("page", [page for page in PAGES if blocks(page)], ids=lambda page: page.name)
def test_code_blocks_run(page, tmp_path, monkeypatch, slurm):
    for package in re.findall(r"^(?:import|from) (harmonypy|pydeseq2)", page.read_text("utf-8"), re.MULTILINE):
        pytest.importorskip(package)
    monkeypatch.chdir(tmp_path)
    (tmp_path / "data").symlink_to(ROOT / "data")
    monkeypatch.setattr("matplotlib.pyplot.show", lambda: None)  # there is no screen
    namespace = {"__name__": __name__}
    for language, code in blocks(page):
        assert language in ("python", "bash")
        with warnings.catch_warnings(action="error"):
            # Only other libraries' notices of their own plans are let through.
            for category in (DeprecationWarning, PendingDeprecationWarning):
                warnings.filterwarnings("ignore", category=category, module=r"(?!vss_sc|test_docs)")
            warnings.filterwarnings("ignore", "Consolidated metadata is")
            if language == "python":
                exec(compile(code, str(page), "exec"), namespace)
            elif "pip install" not in code:  # .ci/run runs those two, in a new environment
                for line in code.splitlines():
                    program, *arguments = shlex.split(line)
                    result = CliRunner().invoke(cli, arguments)
                    assert (program, result.exit_code) == ("vss-sc", 0), result.output


@pytest.mark.parametrize(
    "module", [vs.datasets, vs.get, vs.io, vs.metrics, vs.pl, vs.pp, vs.tl], ids=lambda m: m.__name__
)
def test_public_functions_are_documented_and_take_options_by_keyword(module):
    for function in (getattr(module, name) for name in module.__all__):
        kinds = [parameter.kind for parameter in inspect.signature(function).parameters.values()]
        assert inspect.getdoc(function)
        # All four of difference's say what is compared, and none is an option.
        assert kinds.count(inspect.Parameter.POSITIONAL_OR_KEYWORD) <= 3 + (function is vs.tl.difference), function


def test_imports_point_one_way():
    layers = "_utils _blocks _stats _data methods _model _anndata get datasets io metrics pp tl pl cli"
    order = layers.split()
    package = ROOT / "vss_sc"
    for path in set(package.rglob("*.py")) - {package / "__init__.py"}:
        parts = path.relative_to(package).with_suffix("").parts
        for node in ast.walk(ast.parse(path.read_text("utf-8"))):
            if isinstance(node, ast.ImportFrom) and node.level == len(parts):
                for target in [node.module.split(".")[0]] if node.module else [alias.name for alias in node.names]:
                    assert order.index(target) < order.index(parts[0]), f"{path} imports {target}"


def test_no_folder_is_a_heap():
    package = ROOT / "vss_sc"
    assert len([path for path in package.glob("_*.py") if path.name != "__init__.py"]) <= 3
    for folder in {path.parent for path in package.rglob("*.py")}:
        assert len([*folder.glob("*.py")]) <= 14, folder


def test_contributings_path_through_the_code_is_true():
    text = (ROOT / "CONTRIBUTING.md").read_text("utf-8")
    steps = re.findall(r"^\d+\. `(\w+)` in `([\w/]+\.py)`", text, re.MULTILINE)
    called = []
    sys.setprofile(lambda frame, event, _: event == "call" and called.append(frame.f_code))
    try:
        vs.pp.vss(vs.datasets.simulate_counts(50, 100))
    finally:
        sys.setprofile(None)
    places = [(code.co_name, Path(code.co_filename)) for code in called]
    order = [places.index((name, Path(vs.__file__).parent / path)) for name, path in steps]
    assert 5 < len(order) <= 10
    assert order == sorted(order)
