from .definition import GraphValue as GraphValue
from .graph import Graph as Graph
from .single_op import SingleOpModels as SingleOpModels
