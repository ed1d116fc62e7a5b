from .elementary import Exp as Exp, Ln as Ln
