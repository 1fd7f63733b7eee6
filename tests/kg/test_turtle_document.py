"""Whatever a user wrote survives formatting and edits. rdflib is the independent reader."""

import pyoxigraph as ox
import pytest
import rdflib
from hypothesis import given, strategies as st
from rdflib.compare import isomorphic

from rskg.kg import format_graph
from rskg.kg.turtle.document import Document

HEAD = "@prefix : <urn:rskg:entity:> .\nPREFIX ex: <http://example.org/ns#>\n@prefix unused: <urn:unused:> .\n"
iris = st.sampled_from([":a", ":b", ":湖泊", "ex:c", "ex:d.e", r"ex:f\,g", "<http://example.org/x#y.z>", "ex:"])
strings = st.text("ab .#;\"'\\\n湖<[", max_size=8).map(lambda text: str(ox.Literal(text)))
literals = st.one_of(
    st.tuples(strings, st.sampled_from(["", "@en", "@zh-Hans", "^^ex:unit"])).map("".join),
    st.sampled_from(
        ["1", "-0.50", "116.39123456789012345", "1.1639123456e2", ".5", "true", "'#.'", '"""a "#" .\nb"""']
    ),
)
objects = st.recursive(
    iris | literals | st.sampled_from(["_:n1", "_:n2"]),
    lambda inner: (
        st.lists(inner, max_size=3).map(lambda items: f"( {' '.join(items)} )")
        | st.lists(st.tuples(iris, inner).map(" ".join), max_size=2).map(lambda pairs: f"[ {' ; '.join(pairs)} ]")
    ),
    max_leaves=4,
)


@st.composite
def documents(draw):
    """Turtle with numbered comments in every place that can hold one."""
    comments = []

    def gap():
        if draw(st.integers(0, 3)):
            return draw(st.sampled_from([" ", "\n"]))
        comments.append(f'# note {len(comments)}: it\'s "odd" <here>. ;')
        return f"{draw(st.sampled_from([' ', chr(10)]))}{comments[-1]}\n"

    text = gap() + HEAD
    for _ in range(draw(st.integers(1, 5))):
        pairs = [f"{draw(iris)}{gap()}{draw(objects)}{gap()}" for _ in range(draw(st.integers(1, 3)))]
        subject = draw(iris | st.sampled_from(["_:n1", "[]"]))
        text += f"{gap()}{subject}{gap()}" + "".join(f"{pair};{gap()}" for pair in pairs[:-1]) + f"{pairs[-1]}."
    return text + gap(), comments


def rdf(turtle):
    return rdflib.Graph().parse(
        data=ox.serialize(ox.parse(turtle, ox.RdfFormat.TURTLE), format=ox.RdfFormat.N_TRIPLES), format="nt"
    )


def formatted(turtle):
    document = Document(turtle, "test")
    document.format()
    return document.turtle()


@given(documents())
def test_an_untouched_file_keeps_every_byte(drawn):
    assert Document(drawn[0], "test").turtle() == drawn[0]


@given(documents())
def test_formatting_is_idempotent_and_loses_nothing(drawn):
    turtle, comments = drawn
    once = formatted(turtle)
    assert formatted(once) == once
    assert isomorphic(rdf(once), rdf(turtle))
    assert all(once.count(comment) == 1 for comment in comments) and "@prefix unused:" in once


@given(documents(), st.sampled_from(["rename", "remove", "add"]))
def test_edits_keep_every_comment_and_say_what_they_mean(drawn, edit):
    turtle, comments = drawn
    a, b = (ox.NamedNode(f"urn:rskg:entity:{name}") for name in "ab")
    document = Document(turtle, "test")
    if edit == "add":
        document.add(ox.Triple(a, b, ox.Literal("new")))
    elif edit == "rename":
        document.rewrite(lambda triple: ox.Triple(*(b if node == a else node for node in triple)))
    else:
        document.rewrite(lambda triple: None if a in (triple.subject, triple.object) else triple)
    written = document.turtle()
    assert isomorphic(rdf(written), rdf(ox.serialize(document.triples(), format=ox.RdfFormat.N_TRIPLES)))
    assert all(written.count(comment) == 1 for comment in comments)


@given(st.permutations([":a :p 1 .", ":b :p [ :q 2 ] .", ":a :o :b , :a .", "ex:c a :b .", "[] :p 3 .", "[] :p 4 ."]))
def test_the_order_of_statements_does_not_affect_the_standard_form(statements):
    assert formatted(HEAD + "\n".join(statements)) == formatted(HEAD + "\n".join(sorted(statements)))


def test_values_and_comments_stay_as_and_where_they_were_written():
    turtle = (
        HEAD + '# about b\n:b ex:z 116.39123456e0 ; # surveyed\n # local name\n ex:a "湖"@zh-Hans , 1.50 . # last\n'
    )
    assert formatted(turtle).endswith(
        '# about b\n:b\n    # local name\n    ex:a "湖"@zh-Hans ;\n    ex:a 1.50 ;  # last\n'
        "    ex:z 116.39123456e0 .  # surveyed\n"
    )


@pytest.mark.parametrize(
    "turtle",
    [
        "@base <http://example.org/> . @prefix : <#> . <a> :b <../c> .",
        "@prefix p: <urn:a:> . p:x p:y p:z . @prefix p: <urn:b:> . p:x p:y p:z .",
        "prefix base: <urn:b:> base:x base:y base:z.",
        f"<urn:s> <urn:p> ( {' '.join(map(str, range(3000)))} ) .",
    ],
    ids=["base", "redefined prefix", "keyword as prefix", "long list"],
)
def test_unusual_turtle_keeps_its_triples(turtle):
    before, after = (
        sorted(str(o) for o in rdf(t).objects() if not isinstance(o, rdflib.BNode)) for t in (turtle, formatted(turtle))
    )
    assert before == after


def test_the_bundled_files_are_in_the_standard_form():
    assert format_graph("default", check=True)
