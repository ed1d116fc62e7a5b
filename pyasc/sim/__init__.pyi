from .findings import Finding as Finding
from .session import Simulation as Simulation, simulate as simulate
from .timeline.estimate import Timeline as Timeline
