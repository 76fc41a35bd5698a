"""Names are text in every output, whatever they hold."""
import csv
import io
import json
import os
import re
import subprocess
import unicodedata
from pathlib import Path

import pytest

from support.browser import browser
from support.build import ALLOCPROF, SANITIZED, fixture
from support.processes import output_of
from support.saved import ENDINGS, made_up, outputs, pprof, pprof_totals, save
from support.serving import Server, assert_promtool_accepts, get, series
from support.shop import one_round, start_shop
from support.terminal import terminal

# A process's name is its file's first 15 bytes.
FILE = b'=";<b>\n\x1b[7m\xff\\,\' 1'
FUNCTION = (b"=1+1;\"'\\%s%n</script><!--<img src=x onerror=document.title=1>\r\n"
            b"\x1b]2;taken\x07\xc2\x9b2J\xe2\x80\xae\xc3(\xff 12")
# What is left of it.
SHOWN = ("=1+1;\"'\\%s%n</script><!--<img src=x onerror=document.title=1>??"
         "?]2;taken??2J?\ufffd(\ufffd 12")


@pytest.fixture
def shop():
    """Its name, its module's and that of the function `keep` are hostile."""
    subprocess.run([b"objcopy", b"--strip-debug", b"--redefine-sym", b"keep=" + FUNCTION,
                    fixture("shop.c"), FILE], check=True)
    return start_shop(Path(os.fsdecode(FILE)).resolve())


def plain(data):
    """Valid UTF-8, in which nothing acts but the ends of lines."""
    text = data.decode()
    assert {c for c in text if unicodedata.category(c) in ("Cc", "Cf", "Zl", "Zp")} <= {"\n"}
    return text


def check_files(stem, rows, stacks, total):
    texts = {ending: plain(Path(f"{stem}.{ending}").read_bytes())
             for ending in ENDINGS if ending != "pb.gz"}
    assert SHOWN in texts["txt"] and len(texts["txt"].split("\n\n")[0].splitlines()) == 1 + rows
    assert any(row["region"].endswith(SHOWN) for row in json.loads(texts["json"])["rows"])

    lines = [re.fullmatch(r"(.*?)((?: \d+)+)", line) for line in texts["folded"].splitlines()]
    assert len(lines) == stacks and sum(int(line[2]) for line in lines) == total
    assert any(line[1].split(";")[-1].startswith("=1+1:") for line in lines)

    cells = list(csv.reader(io.StringIO(texts["csv"])))
    assert len(cells) == 1 + rows and len({len(row) for row in cells}) == 1
    assert not [cell for row in cells for cell in row if cell.startswith(tuple("=+-@"))]
    assert any(cell.endswith(SHOWN) for row in cells for cell in row)

    assert pprof_totals(f"{stem}.pb.gz")["bytes"] == total
    assert SHOWN in plain(pprof("-raw", f"{stem}.pb.gz").encode())

    with browser() as page:
        page.open(f"{stem}.html")
        assert SHOWN in page.each(".frame") and page.title.startswith("Allocations of =")
        page.one("#search").send_keys("<img")
        assert page.each(".match") and any(SHOWN in cell for cell in page.each("td"))
        assert page.each("img, b") == [] and len(page.each("script")) == 2
        assert page.complaints() == []


def test_a_process_and_a_function(shop):
    server = Server("-p", shop.pid, "--by", "process,thread,module,region", *outputs("run"),
                    program=SANITIZED)
    total = one_round(shop)["total"]["bytes"]
    metrics = plain(get(f"{server.url}/metrics")[1])
    assert sum(value for name, value in series(metrics).items() if "top_allocated" in name) == total
    assert SHOWN.replace("\\", "\\\\").replace('"', '\\"') in metrics
    assert_promtool_accepts(metrics)
    server.stop()
    check_files("run", 2, 3, total)


def test_a_type_a_region_and_everything_else_in_a_saved_profile():
    name = FUNCTION.decode(errors="replace")
    profile = made_up({(name, name): {"allocs": 1, "bytes": 8}}, name, module=name, type=name,
                      thread=name)
    profile["functions"][0].update(file=name, path=name, build_id=name, symbol=name)
    profile["processes"][0]["container"] = name
    profile["quality"]["warnings"] = [name]
    profile["calls"] = [{"region": name, "samples": 1, "histograms": {"allocs": [[1, 1]]}}]
    command = [SANITIZED, "report", save(profile), "--by", "type,container,thread,region"]
    said = subprocess.run([*command, *outputs("out")], capture_output=True, check=True).stderr
    assert plain(said) == f"allocprof: warning: {SHOWN}\n"
    check_files("out", 1, 1, 8)
    other = save(made_up({"f": {"bytes": 1}}), "other.json")
    assert SHOWN in plain(output_of([SANITIZED, "diff", other, "saved.json"]).encode())


def test_on_a_terminal(shop):
    with terminal(200, 24) as term:
        title = term.state("pane_title")
        term.do("pipe-pane", f"cat >{Path('written').resolve()}")
        term.enter(ALLOCPROF, "-p", shop.pid, "-m", "live")
        term.wait_for("q quit")
        one_round(shop)
        term.wait_for("\ufffd 12$")
        term.press("Enter")
        term.wait_for(f"Callers of .*{re.escape(SHOWN)}$")
        term.press("q")
        term.wait_for("Total in")
        assert term.state("pane_title") == title
    written = Path("written").read_bytes()
    assert b"taken" in written
    assert not re.search(rb"\x1b]2;taken|\x1b\[7m(\xff|\xef)|\xc2\x9b|\xff|\xe2\x80\xae", written)
