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
from .buffers import (
    GetTPipePtr as GetTPipePtr,
    PopStackBuffer as PopStackBuffer,
    TBuf as TBuf,
    TBufPool as TBufPool,
    TPipe as TPipe,
)
from .caches import (
    CacheLine as CacheLine,
    DataCacheCleanAndInvalid as DataCacheCleanAndInvalid,
    DataCachePreload as DataCachePreload,
    DataSyncBarrier as DataSyncBarrier,
    DcciDst as DcciDst,
    GetICachePreloadStatus as GetICachePreloadStatus,
    ICachePreLoad as ICachePreLoad,
    MemDsbT as MemDsbT,
)
from .copies import (
    BlockMode as BlockMode,
    DataCopy as DataCopy,
    DataCopyEnhancedParams as DataCopyEnhancedParams,
    DataCopyParams as DataCopyParams,
    DeqScale as DeqScale,
    pad_t as pad_t,
)
from .layouts import Nd2NzParams as Nd2NzParams, Nz2NdParamsFull as Nz2NdParamsFull, SliceInfo as SliceInfo
from .lists import ListTensorDesc as ListTensorDesc, TensorDesc as TensorDesc, TensorList as TensorList
from .masked import Copy as Copy, CopyRepeatParams as CopyRepeatParams
from .padded import (
    DataCopyExtParams as DataCopyExtParams,
    DataCopyPad as DataCopyPad,
    DataCopyPadExtParams as DataCopyPadExtParams,
    DataCopyPadParams as DataCopyPadParams,
    SetPadValue as SetPadValue,
)
from .queues import TQue as TQue, TQueBind as TQueBind
from .static import LocalMemAllocator as LocalMemAllocator, LocalTensorAuto as LocalTensorAuto
from .workspace import (
    GetHcclContext as GetHcclContext,
    GetSysWorkSpacePtr as GetSysWorkSpacePtr,
    GetUserWorkspace as GetUserWorkspace,
    InitGlobalMemory as InitGlobalMemory,
    InitOutput as InitOutput,
    SetHcclContext as SetHcclContext,
    SetSysWorkspace as SetSysWorkspace,
    SetSysWorkspaceForce as SetSysWorkspaceForce,
)
