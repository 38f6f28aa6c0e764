"""Run tutorials with warnings as errors: python .ci/tutorials.py [--store] NOTEBOOK...

With --store, each notebook's output is saved in it.
"""

import argparse
from pathlib import Path

import nbformat
from nbclient import NotebookClient

# As in tests/test_docs.py, only other libraries' notices of their own plans are let through.
STRICT = """
import warnings

warnings.simplefilter("error")
for category in (DeprecationWarning, PendingDeprecationWarning):
    warnings.filterwarnings("ignore", category=category, module=r"(?!vss_sc|__main__)")
warnings.filterwarnings("ignore", "Consolidated metadata is|IProgress not found")
"""


def run(path: Path, *, store: bool) -> None:
    """Run one notebook, and raise if a cell fails or warns."""
    notebook = nbformat.read(path, as_version=4)
    client = NotebookClient(notebook, record_timing=False, coalesce_streams=True)
    with client.setup_kernel():
        client.wait_for_reply(client.kc.execute(STRICT, store_history=False))
        for index, cell in enumerate(notebook.cells):
            client.execute_cell(cell, index)
    if store:
        for cell in notebook.cells:
            if cell.cell_type == "code":  # progress bars are not worth keeping
                cell.outputs = [output for output in cell.outputs if "\r" not in output.get("text", "")]
        nbformat.write(notebook, path)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("notebooks", nargs="+", type=Path)
    parser.add_argument("--store", action="store_true")
    arguments = parser.parse_args()
    for notebook in arguments.notebooks:
        run(notebook, store=arguments.store)
        print(f"{notebook} ran without a warning.")
