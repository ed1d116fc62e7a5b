from .arithmetic import (
    Abs as Abs,
    Add as Add,
    Adds as Adds,
    Div as Div,
    Max as Max,
    Maxs as Maxs,
    Min as Min,
    Mins as Mins,
    Mul as Mul,
    Muls as Muls,
    Relu as Relu,
    Sqrt as Sqrt,
    Sub as Sub,
)
from .params import BinaryRepeatParams as BinaryRepeatParams, UnaryRepeatParams as UnaryRepeatParams
