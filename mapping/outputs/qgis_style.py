"""The style that QGIS gives a GeoPackage's layer when it opens it."""

import sqlite3
from contextlib import closing
from pathlib import Path
from xml.etree import ElementTree

from .key import MapClass

STYLES_TABLE = "layer_styles"
#: Counts the styles that a user has saved beside or over the map's own.
COUNT_OTHER_STYLES = f"SELECT count(*) FROM {STYLES_TABLE} WHERE instr(styleQML, 'rskg-style') = 0"
_COLUMNS = (
    "id INTEGER PRIMARY KEY AUTOINCREMENT NOT NULL, f_table_catalog TEXT, f_table_schema TEXT, f_table_name TEXT, "
    "f_geometry_column TEXT, styleName TEXT, styleQML TEXT, styleSLD TEXT, useAsDefault BOOLEAN, description TEXT, "
    "owner TEXT, ui TEXT, update_time DATETIME"
)
_INSERT = (
    f"INSERT INTO {STYLES_TABLE} "
    "SELECT NULL, '', '', table_name, column_name, 'classes', ?, '', 1, '', '', NULL, NULL FROM gpkg_geometry_columns"
)


def add_style(path: Path, classes: list[MapClass]) -> None:
    """Fill the polygons of the file's one layer by their `code`."""
    root = ElementTree.Element("qgis", version="3.22.0", styleCategories="Symbology")
    root.append(ElementTree.Comment("rskg-style"))
    renderer = ElementTree.SubElement(root, "renderer-v2", type="categorizedSymbol", attr="code")
    categories, symbols = ElementTree.SubElement(renderer, "categories"), ElementTree.SubElement(renderer, "symbols")
    for c in classes:
        code, colour = str(c.code), "{},{},{},255".format(*c.colour)
        ElementTree.SubElement(categories, "category", value=code, symbol=code, label=c.label, render="true")
        symbol = ElementTree.SubElement(symbols, "symbol", name=code, type="fill", alpha="1")
        fill = ElementTree.SubElement(symbol, "layer", {"class": "SimpleFill", "enabled": "1"})
        options = ElementTree.SubElement(fill, "Option", type="Map")
        # An outline would make small regions look larger than they are.
        for name, value in {"color": colour, "outline_style": "no"}.items():
            ElementTree.SubElement(options, "Option", name=name, value=value, type="QString")
    with closing(sqlite3.connect(path)) as database, database:
        database.execute(f"CREATE TABLE {STYLES_TABLE} ({_COLUMNS})")
        database.execute(_INSERT, (ElementTree.tostring(root, "unicode"),))
        database.execute(
            "INSERT INTO gpkg_contents (table_name, data_type, identifier) VALUES (?1, 'attributes', ?1)",
            (STYLES_TABLE,),
        )
