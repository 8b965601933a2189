import pytest
from bank import bank
from hypothesis import given, settings
from hypothesis import strategies as st

import pregel_dataflow as pregel

GRAPH = bank()


@pytest.mark.parametrize(
    "spellings",
    [
        ["(a)-->(b)", "(a)-[]->(b)", "(b)<--(a)", "( a ) - [ e ] -> ( b ) ;", "(a)->(b)", "()-[:OWNS|:PAYS]->()"],
        ["(a)-[:PAYS*2]->(b)", "(a)-[:PAYS*2..2]->(b)", "(a)-[:PAYS]->{2}(b)", "(a)-[:`PAYS`]->(x);\n(x)-[:PAYS]->(b)"],
        ["(a)-[*..3]->(b)", "(a)-[*1..3]->(b)", "(a)-->{1,3}(b)"],
        ["(a)--(b)", "(a)-[]-(b)", "(a)<-->(b)"],
    ],
)
def test_spellings_of_one_pattern(spellings):
    (count,) = {GRAPH.match(spelling).count() for spelling in spellings}
    assert count > 0


@pytest.mark.parametrize(
    ("before", "after", "cause"),
    [
        ("(a)-->(b", "", r"expected '\)'"),
        ("(a)-->", "b", r"expected '\('"),
        ("(a) ", "(b)", "an edge, a comma or the end"),
        ("", "MATCH (a)-->(b)", "Give just the pattern"),
        ("(a:Customer ", "{name: 'Ann'})", "test them in where="),
        ("(a:", "Custmer)", "no label 'Custmer'.*'Customer'"),
        ("(a)-[:OWNS|", "pays]->(b)", "no edge type 'pays'.*'PAYS'"),
        ("(a)", "-[*3..2]->(b)", "lower bound"),
        ("(a)", "-[*]->(b)", "without an upper bound"),
        ("(a)-[e]->(b)-[", "e]->(c)", "its own name"),
        ("(a)-[e]->(b), ", "(e)", "name of an edge"),
        ("(a), !(a)-->", "(b)", "only in a forbidden part"),
        ("(a), ", "!()-->()", "must name a vertex"),
        ("(a)" + "-->()" * 16, "-->()", "may have 16 edges"),
    ],
)
def test_an_error_has_a_caret_under_the_place(before, after, cause):
    with pytest.raises(pregel.PatternError, match=cause) as raised:
        GRAPH.match(before + after)
    *_, line, caret = str(raised.value).splitlines()
    assert line.strip() == before + after
    assert caret.index("^") == line.index(before + after) + len(before)


def test_a_long_text_is_refused_unread():
    with pytest.raises(pregel.PatternError, match="4,000 characters"):
        GRAPH.match("(" * 10**7)


PIECES = [*"()[]-<>:|*,;!{}`. \n\t\0é'\"\\#", "(a)", "(b)", "()", "-->", "<--", "--", "-[", "]->", "]-", "e", "a"]
PIECES += ["PAYS", "Account", "..", "0", "2", "9" * 12, "-[p*1..2]->", ", !", "(:Account)", "(a)-->(b)"]


@settings(max_examples=400, derandomize=True, deadline=None, database=None)
@given(st.lists(st.sampled_from(PIECES), max_size=9).map("".join) | st.text(max_size=12))
def test_any_text_is_a_pattern_or_has_its_fault_shown(text):
    for whole in (text, f"(a){text}(b)", f"(a)-[{text}]->(b)"):
        try:
            assert GRAPH.match(whole).explain()
        except pregel.PatternError as error:
            assert str(error).endswith("^")
