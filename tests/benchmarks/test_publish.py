"""The arithmetic under the published figures."""

import subprocess
import sys
from xml.etree import ElementTree

from benchmarks.side_by_side import processes
from benchmarks.side_by_side.figures import Figure
from benchmarks.side_by_side.publish import render_chart

_BUSY_LOOP = "import time\nwhile time.process_time() < 0.2: pass\nprint(flush=True)\n"
_PARENT = f"""\
import subprocess, sys
subprocess.run([sys.executable, "-c", {_BUSY_LOOP!r}])
subprocess.run([sys.executable, "-c", {_BUSY_LOOP + "import sys; sys.stdin.read()"!r}])
"""


def test_the_cpu_time_of_running_and_exited_children_is_counted():
    with subprocess.Popen([sys.executable, "-c", _PARENT], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as parent:
        assert parent.stdout.read(2) == b"\n\n"
        assert len(list(processes.iterate_process_tree(parent.pid))) == 2
        assert processes.read_tree_cpu_seconds(parent.pid) > 0.37  # an ended child's time is rounded down to hundredths


def test_a_ratio_is_the_median_of_paired_rounds():
    figure = Figure("Milter", "modern", "ms", [1, 2, 4], "rspamd", [6, 8, 12])
    assert figure.format_row() == "| Milter | modern | 2.00 ms | rspamd: 8.00 ms | **4.00×** (3.00–6.00) |"


def test_the_charts_bars_are_in_proportion():
    drawn = ElementTree.fromstring(render_chart([Figure("<a>", "modern", "ms", [1], "rspamd", [4])]))
    _, ours, peer_costs = (float(shape.get("width")) for shape in drawn if shape.tag.endswith("rect"))
    assert peer_costs == 4 * ours
