"""On a GPU, every chapter prints what is stored. This needs no Jupyter, unlike nbval."""

import ast
import contextlib
import io
import json
import linecache
from pathlib import Path

import pytest

from gpulab.sass.stepper.warp import Run

ROOT = Path(__file__).parents[2]
NOTEBOOKS = sorted([*ROOT.glob("chapters/*.ipynb"), *ROOT.glob("docs/*.ipynb")])


def run_cell(source, name, names):
    """What a cell prints, and the value of its last expression."""
    linecache.cache[name] = (len(source), None, (source + "\n").splitlines(keepends=True), name)
    module = ast.parse(source)
    last = module.body.pop() if isinstance(module.body[-1], ast.Expr) else None
    with contextlib.redirect_stdout(io.StringIO()) as printed:
        exec(compile(module, name, "exec"), names)
        value = last and eval(compile(ast.Expression(last.value), name, "eval"), names)
    return printed.getvalue(), value.show() if isinstance(value, Run) else value  # as it displays


@pytest.mark.gpu
@pytest.mark.filterwarnings("error::gpulab.KernelWarning")
@pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.stem)
def test_chapter_prints_what_is_stored(path):
    names = {"__name__": "__main__"}
    for cell in json.loads(path.read_text(encoding="utf-8"))["cells"]:
        if cell["cell_type"] != "code":
            continue
        name = f"<ipython-input-{cell['execution_count']}-{path.stem}>"
        printed, value = run_cell("".join(cell["source"]), name, names)
        if "nbval-ignore-output" in cell["metadata"].get("tags", []):
            print(printed)
            continue
        outputs = cell["outputs"]
        assert printed == "".join("".join(output.get("text", "")) for output in outputs), name
        stored = next((output["data"] for output in outputs if "data" in output), {})
        shown = "" if value is None else repr(value).removesuffix("\n")  # as IPython does
        assert shown == "".join(stored.get("text/plain", "")), name
        if "text/html" in stored:
            assert value._repr_html_() == "".join(stored["text/html"]), name
