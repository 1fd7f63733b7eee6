from pathlib import Path

import openpyxl
import pytest
from hypothesis import given, strategies as st

from rskg.core import InputError
from rskg.core.tables import delimited_text
from rskg.kg import Legend, LegendClass, Range, edit_graph, import_file, init_graph, load_graph, load_legend
from rskg.kg.colours import parse_colour

BUNDLED = ["worldcover", "corine", "nlcd"]
TWO = [("water", 1, "#0064c8"), ("wet woods", 20, "#006400")]


@pytest.fixture
def read(tmp_path):
    def read(text, name="legend.csv"):
        (tmp_path / name).write_text(text)
        return load_legend(tmp_path / name)

    return read


def mapped(legend):
    return [(leaf.name, leaf.code, leaf.map_color) for leaf in legend.leaves]


def parents(legend):
    return {item.name: item.parent for item in legend.classes if item.parent}


FORMS = {
    "plain": "name,code,color\nwater,1,#0064c8\nwet woods,20,#006400",
    "class and value": "Value;Class;Colour\n1;water;0064C8\n20;wet woods;006400",
    "label holds codes": "label,class_name,hex\n1,water,#0064c8\n20,wet woods,#006400",
    "class holds codes": "class,label,RGB\n1,water,000-100-200\n20,wet woods,000-100-000",
    "earth engine": "Value\tColor\tDescription\n1\t#0064c8\twater\n20\t#006400\twet woods",
    "three columns": "id,name,R,G,B,A\n1,water,0,100,200,255\n20,wet woods,0,100,0,255",
    "pandas": ',code,name,rgb\n0,1.0,water,"(0, 100, 200)"\n1,20.0,wet woods,"[0, 100, 0]"',
    "row numbers": "ID,Class code,Land cover,Color\n1,1,water,#0064c8\n2,20,wet woods,dark green",
    "title": "Legend\n\nPixel value,Class name,Color code\n1,water,#0064c8\n,,\n20,wet woods,#006400\n",
    "no data first": "code,name,color\n0,No Data,#000000\n1,water,#0064c8\n20,wet woods,#006400",
    "background last": "code,name,color\n1,water,#0064c8\n20,wet woods,#006400\n255,background,",
    "a row twice": "code,name,color\n1,water,#0064c8\n20,wet woods,#006400\n1,water,#0064c8",
    "a line break": 'code,name,color\n1,water,#0064c8\n20,"wet\nwoods",#006400',
    "no header": "1,water,#0064c8\n20,wet woods,#006400",
}


@pytest.mark.parametrize("text", FORMS.values(), ids=FORMS)
def test_a_table_reads_as_people_write_it(read, text):
    assert mapped(read(text)) == TWO


@pytest.mark.parametrize("text", FORMS.values(), ids=FORMS)
def test_an_import_gives_the_same_codes_and_colours_and_no_facts(tmp_path, text):
    (tmp_path / "legend.csv").write_text(text)
    init_graph(path := tmp_path / "my.ttl", empty=True)
    with edit_graph(path) as editor:
        import_file(editor, tmp_path / "legend.csv")
    graph = load_graph(path)
    assert [(e.label, int(e.code), e.map_color) for e in graph.entities.values()] == TWO
    assert graph.facts == ()
    assert mapped(load_legend(path)) == TWO


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.txt", "# QGIS\nINTERPOLATION:EXACT\n0,0,0,0,0,0\n1,0,100,200,255,water\n20,0,100,0,255,wet woods\n"),
        ("a.clr", "1 0 100 200 255 water\n20 0 100 0 255 wet woods\n21 0 0 0 255 21\n"),
        (
            "a.qml",
            "<!DOCTYPE qgis PUBLIC 'http://mrcc.com/qgis.dtd' 'SYSTEM'><qgis><pipe><rasterrenderer><colorPalette>"
            '<paletteEntry value="1" color="#0064c8" alpha="255" label="water"/>'
            '<paletteEntry value="20" color="#006400" alpha="255" label="wet woods"/>'
            "</colorPalette></rasterrenderer></pipe></qgis>",
        ),
    ],
)
def test_what_qgis_saves_is_a_legend(read, name, text):
    assert mapped(read(text, name)) == TWO


@pytest.mark.parametrize(
    "text",
    [
        "code,name,parent\n1,crops,\n11,rice,crops\n12,oats,Crops",
        "code,name,parent\n11,rice,1\n12,oats,1.0\n1,crops,0",
        "code,name,parent\n11,rice,crops\n12,oats,crops",
        "code,name,parent code\nA,crops,-\n11,rice,A\n12,oats,A",
        "code,name,group\n11,rice,crops\n12,oats,crops",
        "code,category,class\n11,crops,rice\n12,crops,oats",
        "code,Level 1,Level 2\n11,crops,rice\n12,,oats",
        "code,LABEL1,LABEL2\n1,crops,\n11,crops,rice\n12,crops,oats",
        "code,name\n1.,crops\n1.1,rice\n1.2,oats",
        "level,code,name\n1,1,crops\n2,11,rice\n2,12,oats",
    ],
)
def test_parents_are_read_however_they_are_stated(read, text):
    legend = read(text)
    assert [(leaf.name, leaf.code) for leaf in legend.leaves] == [("rice", 11), ("oats", 12)]
    assert parents(legend) == {"rice": "crops", "oats": "crops"}


def test_codes_of_three_levels_give_parents_but_a_numbered_list_does_not(read):
    assert parents(read("code,name\n1,farms\n11,crops\n111,rice")) == {"crops": "farms", "rice": "crops"}
    assert parents(read("code,name\n" + "\n".join(f"{n},class {n}" for n in range(1, 121)))) == {}


def test_a_parent_with_its_childs_name_is_told_apart(read):
    legend = read("code,LABEL1,LABEL2,LABEL3\n511,Water,Inland,River\n512,Water,Inland,Water")
    assert [above.name for above in legend.ancestors("water")] == ["Inland", "Water (level 1)"]


def test_only_a_row_for_empty_pixels_is_left_out(read):
    legend = read("code,name\n0,water\n7,background\n8,Unclassified roads\n255,NoData")
    assert [leaf.code for leaf in legend.leaves] == [0, 7, 8]
    assert legend.nodata == 255


def test_a_workbook_may_merge_its_parents_and_its_header(tmp_path):
    book = openpyxl.Workbook()
    rows = [["Parent", "Code", "Name", "Colour"], [None, None, None, "R", "G", "B"]]
    for row in [*rows, ["wet", 1, "water", 0, 100, 200], [None, 20, "wet woods", 0, 100, 0]]:
        book.active.append(row)
    for cells in ("A1:A2", "B1:B2", "C1:C2", "D1:F1", "A3:A4"):
        book.active.merge_cells(cells)
    book.create_sheet("Notes").append(["Made in May"])
    book.save(tmp_path / "legend.xlsx")
    legend = load_legend(tmp_path / "legend.xlsx")
    assert mapped(legend) == TWO
    assert parents(legend) == {"water": "wet", "wet woods": "wet"}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("code,name\n1,a\n1,b", "both have the code 1"),
        ("code,name\n1,a\n2,A", "two classes are named"),
        ("code,name\n1,a\n65535,b", "from 0 to 65534"),
        ("code,name\n1,a\n-2,b", "row 3, column A: a code is a whole number"),
        ("code,name\n1,a\n,b", "'b' has no code"),
        ("code,name\n1,a\n2,", "row 3, column B: the name is missing"),
        ("code,name,color\n1,a,red\n2,b,#12", "row 3, column C: '#12' is not a colour"),
        ("code,name,r,g,b\n1,a,0,0,300", "is not a colour"),
        ("code,name,red,green\n1,a,0,0", "red, green and blue"),
        ("code,name,ndvi\n1,a,7", "row 2, column C: '7' is no value for ndvi"),
        ("code,name,parent\n1,a,9", "no row has the code 9"),
        ("name,parent\na,b\nb,a", "among its own parents"),
        ("code,name\n0,no data", "has no classes"),
        ("x,y,z\na,b,c", "no column is titled 'name'"),
    ],
)
def test_a_faulty_table_is_refused_with_the_cause(read, text, message):
    with pytest.raises(InputError, match=message):
        read(text)


def test_a_leaf_with_no_words_means_what_the_graph_means(read, graph):
    categories = read("code,name,parent\n1,forest,vegetation\n2,bare soil,").categories(graph)
    given = [category.model_dump(exclude_defaults=True) for category in categories]
    assert given == [{"name": "forest", "code": "1"}, {"name": "bare soil", "code": "2"}]


def test_a_new_leaf_inherits_from_the_nearest_ancestor_that_the_graph_knows(read, graph):
    legend = read("name,parent,ndvi,nir\nmy woods,Forests,0.5 to 0.6,0.2\nalder carr,my woods,,0.3")
    [category] = legend.categories(graph)
    assert category.broader == "forest"
    assert sorted(category.facts) == [("alder carr", "ndvi", "0.5 to 0.6"), ("alder carr", "nir", "0.3")]


def test_a_class_may_name_the_category_that_it_is_a_kind_of(read, graph):
    [category] = read('name,parent,kind of,looks\ncarr,forest,wetland,"dark, wet | bare"').categories(graph)
    assert (category.broader, category.looks) == ("wetland", ("dark, wet", "bare"))
    with pytest.raises(InputError, match="Did you mean 'wetland'"):
        read("name,kind of\ncarr,wetlnd").categories(graph)


@pytest.mark.parametrize("name", ["dubai", "korea", "whdld"])
def test_the_public_sets_class_lists_are_legends(data, name):
    path = data / "landcover" / name / "classes.csv"
    lines = [f"{leaf.code},{leaf.name}" for leaf in load_legend(path).leaves]
    assert lines == path.read_text().splitlines()[1:]


def test_a_vocabulary_is_a_legend(read):
    legend = read(
        """@prefix skos: <http://www.w3.org/2004/02/skos/core#> .
        <#wet> skos:prefLabel "wet" ; skos:narrower <#a>, <#b> .
        <#a> skos:prefLabel "water" ; skos:notation 1 ; <urn:x:colour> "#0064C8" .
        <#b> skos:prefLabel "wet woods" ; skos:notation "20" ; <urn:x:colour> "0,100,0" .""",
        "cover.ttl",
    )
    assert mapped(legend) == TWO
    assert parents(legend) == {"water": "wet", "wet woods": "wet"}


def test_a_graph_that_is_its_own_legend_is_not_described_again(graph_file):
    with edit_graph(graph_file) as editor:
        editor.define("vegetation", code=1)
        editor.define("forest", code=2)
    categories = load_legend(graph_file).categories(graph_file)
    assert sorted((c.code, c.name) for c in categories) == [("1", "vegetation"), ("2", "forest")]
    assert not any(c.definition or c.looks or c.facts or c.synonyms for c in categories)


def test_the_bundled_legends_have_their_published_codes():
    codes = {name: [leaf.code for leaf in load_legend(name).leaves] for name in BUNDLED}
    assert codes["worldcover"] == [10, 20, 30, 40, 50, 60, 70, 80, 90, 95, 100]
    assert codes["nlcd"] == [11, 12, 21, 22, 23, 24, 31, 41, 42, 43, 52, 71, 81, 82, 90, 95]
    corine = load_legend("corine")
    assert [sum(len(str(item.code)) == digits for item in corine.classes) for digits in (1, 2, 3)] == [5, 15, 44]
    for leaf in corine.leaves:
        assert [above.code for above in corine.ancestors(leaf.name)] == [leaf.code // 10, leaf.code // 100]


@pytest.mark.parametrize(
    ("alias", "name", "colour"),
    [
        ("ESA WorldCover", "Mangroves", "#00cf75"),
        ("CLC2018", "Industrial or commercial units", "#cc4df2"),
        (Path("nlcd-2021"), "Open water", "#466b9f"),
    ],
)
def test_a_bundled_legend_goes_by_its_usual_names(alias, name, colour):
    assert load_legend(alias).find(name).map_color == colour


@pytest.mark.parametrize("name", BUNDLED)
def test_each_bundled_class_has_words_a_colour_and_spectral_facts(name, graph):
    legend = load_legend(name)
    assert legend.notes == ()
    assert [item.kind_of for item in legend.classes if item.kind_of and not graph.entity_names.find(item.kind_of)] == []
    for category in legend.categories(graph):
        inherited = graph.measurements(graph.entity(category.broader or category.name))
        assert {"ndvi", "nir", "swir"} <= {*inherited, *(fact[1] for fact in category.facts)}, category.name
        assert None not in (category.definition, category.map_color)


@pytest.mark.parametrize("name", BUNDLED)
def test_a_bundled_legend_serves_a_graph_that_lacks_its_categories(name, tmp_path):
    init_graph(path := tmp_path / "my.ttl", empty=True)
    legend = load_legend(name)
    assert len(legend.categories(path)) == len(legend.leaves)
    with edit_graph(path) as editor:
        import_file(editor, name)
    assert sorted(mapped(load_legend(path))) == sorted(mapped(legend))


@pytest.mark.parametrize("name", BUNDLED)
def test_importing_a_bundled_legend_takes_nothing_from_the_graph(rskg, name, graph_file, graph):
    removed = rskg("kg", "import", name, "--graph", graph_file, "--json").json["removed"]
    assert [change for change in removed["words"] if "colo" not in change[1].lower()] == []
    assert rskg("kg", "import", name, "--graph", graph_file).out == "No changes.\n"
    imported, legend = load_graph(graph_file), load_legend(name)
    assert sorted(leaf.code for leaf in load_legend(graph_file).leaves) == [leaf.code for leaf in legend.leaves]
    for leaf in legend.leaves:
        expected = graph.measurements(graph.entity(leaf.kind_of)) | dict(leaf.measurements)
        assert imported.measurements(imported.entity(leaf.name))["ndvi"] == expected["ndvi"], leaf.name


def test_a_colour_that_is_a_word_stays_a_fact_outside_a_legend(rskg, graph_file, tmp_path):
    (tmp_path / "t.csv").write_text("name,color,size\nlido,blue,50 m")
    added = rskg("kg", "import", tmp_path / "t.csv", "--graph", graph_file, "--json").json["added"]
    assert ["lido", "color", "blue"] in added["facts"]
    lido = load_graph(graph_file).entity("lido")
    assert (lido.map_color, lido.measurements) == (None, (("size", Range(50, 50)),))


LEVELS = st.tuples(*[st.integers(0, 255)] * 3)


@given(
    LEVELS, st.sampled_from(["{},{},{}", "{:03}-{:03}-{:03}", "rgb({}, {}, {})", "{} {} {} 255", "{:02X}{:02X}{:02X}"])
)
def test_a_colour_reads_in_each_of_its_forms(levels, form):
    assert parse_colour(form.format(*levels)) == "#{:02x}{:02x}{:02x}".format(*levels)


@given(
    st.dictionaries(st.integers(0, 99), LEVELS, min_size=1, max_size=8), st.sampled_from(",;\t"), st.permutations("012")
)
def test_a_written_legend_reads_back(tmp_path_factory, colours, separator, order):
    classes = tuple(LegendClass(f"Zone, {code}", code, f"#{bytes(rgb).hex()}") for code, rgb in colours.items())
    rows = [("name", "code", "color"), *((item.name, str(item.code), item.map_color) for item in classes)]
    path = tmp_path_factory.mktemp("legend") / "legend.csv"
    path.write_text(delimited_text([[row[int(n)] for n in order] for row in rows], separator))
    assert load_legend(path) == Legend(classes, str(path))
