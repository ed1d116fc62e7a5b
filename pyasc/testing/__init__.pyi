from .accuracy import Verdict as Verdict, assert_close as assert_close, compare as compare
from .checking import check as check
