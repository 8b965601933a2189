import base64
import dataclasses
import decimal
import itertools
import math
import random
from html.parser import HTMLParser
from xml.etree import ElementTree

import matplotlib
import numpy as np
import pytest

import pregel_dataflow as pregel
from pregel_dataflow.report import drawing, run_charts, text
from pregel_dataflow.report.layout import layout

MARKUP = '<script>alert("x")</script>'


class Page(HTMLParser):
    """A report's tags, its text, and the SVG of each image by its description."""

    def __init__(self, html):
        super().__init__()
        self.tags, self.texts, self.images = set(), [], {}
        self.feed(html)

    def handle_starttag(self, tag, attrs):
        attrs = dict(attrs)
        self.tags.add(tag)
        assert "href" not in attrs
        if "src" in attrs:
            svg = base64.b64decode(attrs["src"].removeprefix("data:image/svg+xml;base64,"), validate=True)
            self.images[attrs["alt"]] = ElementTree.fromstring(svg)

    def handle_data(self, data):
        self.texts.append(" ".join(data.split()))

    def labels(self, image):
        return [element.text for element in self.images[image].findall(".//{*}text")]


def paper_example():
    edges = [tuple(edge) for edge in ["AB", "BA", "BD", "CB", "CD", "DC"]]
    graph = pregel.Graph(edges, [("A", 3), ("B", 6), ("C", 2), ("D", 1)], partitions=2)
    return pregel.algorithms.max_value(graph, compile=False)


def plotted(charts, title):
    return [list(line.get_ydata()) for line in dict(charts)[title]().axes[0].lines]


class Halt(pregel.Program[int, int]):
    def compute(self, vertex, messages):
        vertex.vote_to_halt()


def test_the_file_stands_alone_and_draws_the_papers_example(tmp_path):
    before = dict(matplotlib.rcParams)
    with matplotlib.rc_context({"text.usetex": True}):
        paper_example().save_report(tmp_path / "run.html")
    assert dict(matplotlib.rcParams) == before
    page = Page((tmp_path / "run.html").read_text("utf-8"))
    assert {"html", "title"} <= page.tags and not {"script", "link", "iframe"} & page.tags
    assert {"Vertices by out-degree", "Active vertices", "Messages", "Time", "Stragglers"} <= page.images.keys()
    # Each vertex gives its value, its id and then what it received.
    assert page.labels("The graph after superstep 1") == [
        "Superstep 1: 2 messages sent",
        *"6A6",
        *"6B3",
        *"2C1",
        *"6D6",
    ]
    assert page.labels("The graph after superstep 2")[1:] == [*"6A", *"6B6", *"6C6", *"6D"]


def test_charts_plot_what_the_run_counted():
    stats = paper_example().stats
    assert plotted(run_charts.of_supersteps(stats), "Active vertices") == [[4, 4, 2, 2]]
    assert plotted(run_charts.of_supersteps(stats), "Messages")[0] == [6, 2, 2, 0]
    axes = dict(run_charts.of_graph(stats.graph))["Vertices by out-degree"]().axes[0]
    bars = {label.get_text(): bar.get_height() for label, bar in zip(axes.get_xticklabels(), axes.patches, strict=True)}
    assert bars == {"0": 0, "1": 2, "2-3": 2}


def test_users_text_stays_text_in_a_notebook():
    class Echo(pregel.Program[str, str]):
        aggregators = {MARKUP: pregel.Aggregator(pregel.Max, str), r"$\oops$": pregel.Aggregator(pregel.Sum, int)}

        def compute(self, vertex, messages):
            vertex.aggregate(MARKUP, MARKUP)
            vertex.aggregate(r"$\oops$", vertex.superstep)
            vertex.value = "]]>&\x00"
            if vertex.superstep:
                vertex.vote_to_halt()

    Echo.__name__ = MARKUP
    page = Page(pregel.run(Echo(), pregel.Graph([("<b>東京", r"$\frac$")]), compile=False)._repr_html_())
    assert not {"script", "html", "body"} & page.tags
    assert page.texts.count(MARKUP) == 6  # the heading, and the aggregate's name and value wherever they stand
    assert {"<b>東京", r"$\frac$", r"]]>&\x00"} <= set(page.labels("The graph after superstep 0"))
    assert r"$\oops$" in page.labels(r"$\oops$")


def test_each_frame_has_the_edges_of_its_superstep():
    class Prune(pregel.Program[int, int]):
        def compute(self, vertex, messages):
            if vertex.superstep == 0:
                vertex.request_remove_vertex(3)
            else:
                vertex.add_edge(vertex.id, 1.0)
                vertex.vote_to_halt()

    steps = pregel.run(Prune(), pregel.Graph([(1, 2), (1, 2), (2, 3)]), compile=False).stats.supersteps
    assert list(map(drawing.edges_of, steps)) == [{(1, 2), (2, 3)}, {(1, 2), (1, 1), (2, 2)}]


def test_a_long_run_that_hit_its_cap_is_abridged(monkeypatch):
    class Forever(pregel.Program[int, int]):
        def compute(self, vertex, messages):
            vertex.value += 1

    monkeypatch.setattr(drawing, "MAX_FRAMES", 2)
    with pytest.warns(pregel.ConvergenceWarning):
        result = pregel.run(Forever(), pregel.Graph([], [7]), compile=False, max_supersteps=250, trace=True)
    page = Page(result._repr_html_())
    assert page.labels("The graph after superstep 249")[1:] == ["250", "7"]
    for words in ("not final", "2 of 250 supersteps are drawn", "50 supersteps left out"):
        assert words in " ".join(page.texts)


def test_graphs_that_are_not_drawn():
    assert Page(pregel.run(Halt(), pregel.Graph([]), compile=False)._repr_html_()).images == {}
    page = Page(pregel.run(Halt(), pregel.Graph([], range(31)), compile=False, trace=True)._repr_html_())
    assert "Only a graph of up to 30 vertices and 200 edges is drawn." in page.texts


def test_aggregates_that_are_no_finite_numbers_leave_gaps():
    series = {
        "least": [2**63 - 1, None, 3, 10**400],
        "money": [decimal.Decimal("1.5"), math.inf, decimal.Decimal("NaN"), 2],
        "residual": [0.0, 1.0, 1e-3, 1e-9],
        "steady": [1.0, 1 - 1e-16, 1.0, 1.0],
        "words": list("abcd"),
    }
    stats = paper_example().stats
    steps = [
        dataclasses.replace(step, aggregated={name: values[step.superstep] for name, values in series.items()})
        for step in stats.supersteps
    ]
    charts = run_charts.of_aggregates(dataclasses.replace(stats, supersteps=steps))
    gap = math.nan
    expected = {"least": [gap, gap, 3, gap], "money": [1.5, gap, gap, 2], "residual": [gap, 1, 1e-3, 1e-9]}
    np.testing.assert_equal({name: plotted(charts, name)[0] for name, _ in charts}, expected)


@pytest.mark.parametrize(("count", "width"), [(2, 3.4), (8, 3.4), (30, 8.4)])
def test_vertices_keep_their_distance(count, width):
    pairs = list(itertools.combinations(range(count), 2))
    star, path = pairs[: count - 1], list(itertools.pairwise(range(count)))
    for edges in ([], star, path, pairs, random.Random(1).choices(pairs, k=count)):
        places = layout(count, edges, width, vertex_width=0.8)
        assert places.min() >= 0 and places[:, 0].max() <= width
        assert min(math.dist(places[a], places[b]) for a, b in pairs) > 0.7


def test_amounts():
    assert list(map(text.size, [0, 999, 999_700, 1_234_567])) == ["0 B", "999 B", "1 MB", "1.23 MB"]
    assert list(map(text.seconds, [0, 0.00001234, 0.25, 10, 1234.5])) == [
        "0 s",
        "0.0123 ms",
        "250 ms",
        "10 s",
        "1,234 s",
    ]


def test_a_full_disk_leaves_the_earlier_report(tmp_path, full_disk):
    result, path = paper_example(), tmp_path / "run.html"
    (tmp_path / "private.html").touch(0o600)
    path.symlink_to("private.html")
    result.save_report(path)
    before = path.read_bytes()
    with pytest.raises(OSError, match=r"run\.html"), full_disk(1000):
        result.save_report(path)
    assert path.read_bytes() == before
    assert (path.is_symlink(), path.stat().st_mode & 0o777, len(list(tmp_path.iterdir()))) == (True, 0o600, 2)
