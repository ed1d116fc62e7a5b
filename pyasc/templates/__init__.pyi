from .traits import OpTraits as OpTraits
