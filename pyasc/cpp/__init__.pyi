from .kernel import load as load
from .operators import operator as operator
