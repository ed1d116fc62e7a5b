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
    WaitFlag as WaitFlag,
)
from .system import GetBlockIdx as GetBlockIdx, GetBlockNum as GetBlockNum
