from .broadcast import Broadcast as Broadcast
from .elewise import EleWise as EleWise
from .pool import Pool as Pool
from .reduce import MAX as MAX, MIN as MIN, PRODUCT as PRODUCT, SUM as SUM, Reduce as Reduce, Reduction as Reduction
from .traits import OpTraits as OpTraits
