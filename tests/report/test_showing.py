import random
import shutil

import networkx as nx
import pandas as pd
import pytest
from click.testing import CliRunner

import pregel_dataflow as pregel
from pregel_dataflow.api import showing
from pregel_dataflow.cli.main import main

EVIL = ["</script><script>window.hacked=1</script>", "<img src=x onerror=window.hacked=1>", "$$x^$$", "@tip &amp; <!--"]


@pytest.mark.parametrize("seed", range(4))
def test_the_neighbourhood_is_networkxs(seed):
    network = nx.gnm_random_graph(60, 70, seed, directed=seed % 2)
    graph = pregel.Graph.from_networkx(network, partitions=3, split_hubs=3)
    centre, hops = random.Random(seed).choice(list(network.edges))[0], 1 + seed % 3
    near = nx.ego_graph(network, centre, hops, undirected=True)
    picture = graph.show(centre, hops)
    assert (picture.vertices[0], set(picture.vertices)) == (centre, set(near))
    assert f" {near.number_of_edges()} edge" in picture.caption


@pytest.mark.parametrize("on_spark", [False, True])
def test_the_nearest_are_drawn_up_to_the_cap(request, on_spark):
    edges = pd.DataFrame([(500, 900), (800, 500), *((900, n) for n in range(400))], columns=["src", "dst"])
    with pregel.Graph(request.getfixturevalue("spark").createDataFrame(edges) if on_spark else edges) as graph:
        picture = graph.show(500, color={500: 0.5}, max_vertices=5)
    assert picture.vertices == [500, 800, 900, 0, 1]
    assert "more vertices" in picture.caption


def test_edges_are_capped(monkeypatch):
    monkeypatch.setattr(showing, "MOST_EDGES", 20)
    assert "20 edges" in (caption := pregel.Graph.from_networkx(nx.complete_graph(9)).show().caption)
    assert "more edges" in caption


@pytest.mark.parametrize(
    "options, cause",
    [
        ({"around": 9}, "no vertex 9"),
        ({"around": "1"}, "of type int"),
        ({"max_vertices": 1}, "around"),
        ({"max_vertices": 10**6}, "1,000"),
        ({"around": 1, "hops": -1}, "hops"),
        ({"color": "rank"}, "no column 'rank'"),
    ],
)
def test_bad_options(options, cause):
    with pytest.raises(pregel.PregelError, match=cause):
        pregel.Graph([(1, 2)]).show(**options)


def test_a_lone_vertex_and_composite_ids():
    assert pregel.Graph([], ["a"]).show("a").vertices == ["a"]
    assert pregel.Graph([(("a", 1), ("b", 2))]).show(("b", 2)).vertices == [("b", 2), ("a", 1)]


def test_the_command(tmp_path):
    (tmp_path / "e.csv").write_text("src,dst\n1,2\n2,3\n3,4\n")
    show = [
        "show",
        str(tmp_path / "e.csv"),
        "--around",
        "1",
        "--color",
        "connected-components",
        "-o",
        tmp_path / "g.html",
    ]
    assert "3 vertices and 2 edges" in CliRunner().invoke(main, show).output
    assert "connected_components: 1" in (tmp_path / "g.html").read_text("utf-8")
    assert "exists" in CliRunner().invoke(main, show).output


WHERE = """at => {
    const view = Object.values(Bokeh.index)[0], box = view.el.getBoundingClientRect();
    const {x, y} = Bokeh.documents[0].get_model_by_name("vertices").data;
    return [box.left + view.frame.x_scale.compute(x[at]), box.top + view.frame.y_scale.compute(y[at])];
}"""


@pytest.mark.browser
@pytest.mark.parametrize("in_notebook", [False, True])
def test_in_a_browser(tmp_path, in_notebook):
    from playwright.sync_api import expect, sync_playwright

    graph = pregel.Graph([(EVIL[0], other) for other in EVIL[1:]])
    picture = graph.show(EVIL[0], color=pd.DataFrame({"id": EVIL, EVIL[1]: EVIL[::-1]}))
    (tmp_path / "page.html").write_text(
        f"<body style='margin: 0'>{picture._repr_html_()}" if in_notebook else picture.html, "utf-8"
    )
    with sync_playwright() as playwright:
        quiet = ["--disable-background-networking", "--disable-component-update", "--disable-quic", "--disable-sync"]
        page = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=quiet).new_page(offline=True)
        problems, requests = [], []
        page.on("pageerror", lambda error: problems.append(error))
        page.on("console", lambda message: message.type == "error" and problems.append(message.text))
        page.on("request", lambda request: requests.append(request.url))
        page.goto((tmp_path / "page.html").as_uri())
        frame = page.frames[-1]
        expect(frame.locator("canvas").first).to_be_visible(timeout=30_000)
        page.wait_for_timeout(500)

        for at, id in enumerate(picture.vertices):
            page.mouse.move(*frame.evaluate(WHERE, at), steps=2)
            value = EVIL[::-1][EVIL.index(id)]
            expect(frame.locator(".bk-tooltip-content:visible")).to_have_text(f"{id}\n{EVIL[1]}: {value}")

        before = frame.evaluate(WHERE, 0)
        page.mouse.move(100, 100)
        page.mouse.down()
        page.mouse.move(160, 140, steps=5)
        page.mouse.up()
        moved = frame.evaluate(WHERE, 0)
        assert moved == pytest.approx([before[0] + 60, before[1] + 40], abs=15)
        page.mouse.wheel(0, -300)
        page.wait_for_timeout(500)
        assert frame.evaluate(WHERE, 0)[0] > moved[0] + 20

        assert frame.evaluate("window.hacked") is None
        assert (problems, [url for url in requests if not url.startswith(("file:", "data:", "about:"))]) == ([], [])
