from .barriers import (
    IBSet as IBSet,
    IBWait as IBWait,
    InitDetermineComputeWorkspace as InitDetermineComputeWorkspace,
    NotifyNextBlock as NotifyNextBlock,
    SyncAll as SyncAll,
    WaitPreBlock as WaitPreBlock,
)
from .flags import (
    EVENT_ID0 as EVENT_ID0,
    EVENT_ID1 as EVENT_ID1,
    EVENT_ID2 as EVENT_ID2,
    EVENT_ID3 as EVENT_ID3,
    EVENT_ID4 as EVENT_ID4,
    EVENT_ID5 as EVENT_ID5,
    EVENT_ID6 as EVENT_ID6,
    EVENT_ID7 as EVENT_ID7,
    PipeBarrier as PipeBarrier,
    SetFlag as SetFlag,
    TQueSync as TQueSync,
    WaitFlag as WaitFlag,
)
from .signals import CrossCoreSetFlag as CrossCoreSetFlag, CrossCoreWaitFlag as CrossCoreWaitFlag
from .system import (
    ASCEND_IS_AIC as ASCEND_IS_AIC,
    ASCEND_IS_AIV as ASCEND_IS_AIV,
    GetArchVersion as GetArchVersion,
    GetBlockIdx as GetBlockIdx,
    GetBlockNum as GetBlockNum,
    GetDataBlockSizeInBytes as GetDataBlockSizeInBytes,
    GetProgramCounter as GetProgramCounter,
    GetSubBlockIdx as GetSubBlockIdx,
    GetSubBlockNum as GetSubBlockNum,
    GetSystemCycle as GetSystemCycle,
    GetTaskRatio as GetTaskRatio,
    GetTaskRation as GetTaskRation,
    InitSocState as InitSocState,
)
