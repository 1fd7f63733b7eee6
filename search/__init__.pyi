from .classifying import classify_index as classify_index
from .index import Index as Index
from .indexing import IndexResult as IndexResult, build_index as build_index
from .outputs import export_index as export_index, write_hits as write_hits
from .pictures import thumbnails as thumbnails
from .results import Hit as Hit, SearchResult as SearchResult
from .tile_maps import map_index as map_index
