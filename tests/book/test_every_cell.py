"""The long runs: every cell in a browser, and every program that a listing opens."""

import difflib
import json
import os
import subprocess
import sys

import pytest

from tests.book import reader
from tests.book.conftest import SITE
from tools.notebooks import ROOT, notebook_paths
from tools.page.cells import cells_of
from tools.page.listings import whole_programs

pytestmark = [pytest.mark.browser, pytest.mark.pages]

PAGES = {f"{path.parent.name}/{path.stem}": path for path in notebook_paths()}
# The look-up pages are the slowest in a browser.
RUN = [name for name in PAGES if name.startswith("chapters/") or os.environ.get("GPULAB_THOROUGH")]

# An output as lines: its text, its elements with their attributes, and every frame of its sliders.
OUTLINE = """cell => {
  const lines = [], added = /^(tabindex|oninput|data-.*|target|rel)$/;
  const visit = node => {
    if (node.nodeType == Node.TEXT_NODE) return node.data.trim() && lines.push(node.data.trim());
    if (!node.matches || node.matches('style, .page-bar')) return;
    if (node.matches('script, .gl-data')) {
      const {lines: drawn, ...rest} = JSON.parse(node.textContent);
      return lines.push(...drawn, JSON.stringify(rest));
    }
    const kept = [...node.attributes].filter(a => !added.test(a.name));
    lines.push(`<${node.localName} ${kept.map(a => `${a.name}=${a.value.trim()}`).sort()}>`);
    node.childNodes.forEach(visit);
  };
  for (const output of cell.querySelectorAll(':scope .cell_output > *')) {
    if (output.matches('.text_html')) output.childNodes.forEach(visit);
    else lines.push(...(output.querySelector('pre') ?? output).textContent.trim().split('\\n'));
  }
  return lines;
}"""


@pytest.mark.parametrize("name", RUN)
def test_every_cell_shows_what_is_stored(page, site, name):
    reader.open_page(page, f"{site}{name}.html")
    assert "NVIDIA driver was found" not in "".join(page.locator(".cell_output").all_inner_texts())
    cells = page.locator(".page-cell").all()
    assert len(cells) == len(cells_of(PAGES[name], name))
    differences = []
    # From the last to the first, so that each must find for itself what it needs.
    for number, cell in reversed(list(enumerate(cells))):
        stored = cell.evaluate(OUTLINE)
        cell.locator(".page-run").dispatch_event("click")
        text = reader.outcome(cell)
        if "tag_live-timing" in cell.get_attribute("class"):
            assert "Colab" in text and "driver" not in text
        elif (live := cell.evaluate(OUTLINE)) != stored:
            lines = difflib.unified_diff(stored, live, "stored", "in the page", n=0, lineterm="")
            differences += [f"code cell {number}:", *[line[:300] for line in lines][:14]]
    assert not differences, "\n".join(differences)
    assert page.problems == []


_RUN_EACH = """
import json, sys
from inpage import requests
requests.start()
for code in json.load(sys.stdin):
    sent = []
    requests.answer(json.dumps({"action": "cell", "sources": [code]}), sent.append)
    for output in map(json.loads, sent):
        if output["kind"] in ("error", "elsewhere") or output.get("status", "passed") != "passed":
            print(code, output, sep="\\n")
"""


def test_every_listing_opens_as_a_program_that_runs(site):
    cells = {name: cells_of(path, name) for name, path in sorted(PAGES.items())}
    book = whole_programs(cells, SITE.parent / "page")
    codes = {each["code"] for page in book.values() for cell in page.values() for each in cell}
    assert len(codes) > len(PAGES)
    done = subprocess.run(
        [sys.executable, "-c", _RUN_EACH],
        input=json.dumps(sorted(codes)),
        env=os.environ | {"PYTHONPATH": os.pathsep.join([str(ROOT), str(ROOT / "page/python")])},
        capture_output=True,
        text=True,
        check=True,
    )
    assert not done.stdout, done.stdout
