from .attributes import Attr as Attr
from .executor import Executor as Executor
from .operator import Operator as Operator
from .plan import Plan as Plan
from .prototype import Input as Input, Output as Output
from .specs import TensorSpec as TensorSpec
from .status import FileFormatError as FileFormatError, OperatorError as OperatorError
