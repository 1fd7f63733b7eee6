from .categories import Category as Category
from .drawing import draw_graph as draw_graph
from .editing.diff import Changes as Changes, GraphDiff as GraphDiff, diff_graphs as diff_graphs
from .editing.editor import GraphEditor as GraphEditor
from .editing.saving import edit_graph as edit_graph, format_graph as format_graph, init_graph as init_graph
from .exchange.exporting import export_graph as export_graph
from .exchange.importing import import_file as import_file
from .graph import Entity as Entity, Fact as Fact, KnowledgeGraph as KnowledgeGraph, Relation as Relation
from .legends import Legend as Legend, LegendClass as LegendClass, load_legend as load_legend
from .measurements import Range as Range
from .names import NameIndex as NameIndex
from .reader import load_graph as load_graph
from .sources import GraphSource as GraphSource
from .sparql.engine import SparqlEngine as SparqlEngine
from .sparql.results import QueryResult as QueryResult
from .structure import (
    Stats as Stats,
    graph_stats as graph_stats,
    neighbourhood as neighbourhood,
    shortest_path as shortest_path,
)
from .validation.problems import Problem as Problem, Report as Report, Severity as Severity
from .validation.rules import validate_graph as validate_graph
from .vocabulary import Kind as Kind
