from .binding.constants import ConstExpr as ConstExpr
from .kernel import Kernel as Kernel, kernel as kernel
from .streams import Event as Event, Stream as Stream, synchronize as synchronize
from .launcher.threads import get_num_threads as get_num_threads, set_num_threads as set_num_threads
