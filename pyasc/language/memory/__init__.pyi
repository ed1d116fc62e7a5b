from .atomics import (
    AtomicDtype as AtomicDtype,
    AtomicOp as AtomicOp,
    DisableDmaAtomic as DisableDmaAtomic,
    GetStoreAtomicConfig as GetStoreAtomicConfig,
    SetAtomicAdd as SetAtomicAdd,
    SetAtomicMax as SetAtomicMax,
    SetAtomicMin as SetAtomicMin,
    SetAtomicNone as SetAtomicNone,
    SetAtomicType as SetAtomicType,
    SetStoreAtomicConfig as SetStoreAtomicConfig,
)
from .buffers import GetTPipePtr as GetTPipePtr, TBuf as TBuf, TPipe as TPipe
from .copies import DataCopy as DataCopy, DataCopyParams as DataCopyParams
from .padded import (
    DataCopyExtParams as DataCopyExtParams,
    DataCopyPad as DataCopyPad,
    DataCopyPadExtParams as DataCopyPadExtParams,
    DataCopyPadParams as DataCopyPadParams,
    SetPadValue as SetPadValue,
)
from .queues import TQue as TQue, TQueBind as TQueBind
