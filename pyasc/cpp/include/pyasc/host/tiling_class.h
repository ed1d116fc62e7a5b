// The base of a tiling that is written as a class.
#pragma once
#include "pyasc/host/operator_host.h"

namespace Ops::Base {
struct AiCoreParams { uint64_t ubSize, blockDim, numBlocks, aicNum, l1Size, l0aSize, l0bSize, l0cSize; };
struct CompileInfoCommon {
    uint32_t aivNum, aicNum;
    uint64_t ubSize, l1Size, l0aSize, l0bSize, l0cSize, l2CacheSize;
    int64_t coreNum;
    int32_t socVersion;
    uint32_t rsvd;
};

class TilingBaseClass {
public:
    explicit TilingBaseClass(gert::TilingContext* context) : context_(context) {}
    virtual ~TilingBaseClass() = default;
    virtual void Reset(gert::TilingContext* context) { context_ = context; }
    ge::graphStatus DoTiling()
    {
        ge::graphStatus status;
        if ((status = GetShapeAttrsInfo()) || (status = GetPlatformInfo())) return status;
        if (!IsCapable()) return ge::GRAPH_PARAM_INVALID;
        if ((status = DoOpTiling()) || (status = DoLibApiTiling()) || (status = GetWorkspaceSize()) || (status = PostTiling())) return status;
        context_->SetTilingKey(GetTilingKey());
        DumpTilingInfo();
        return ge::GRAPH_SUCCESS;
    }

protected:
    virtual ge::graphStatus GetShapeAttrsInfo() = 0;
    virtual ge::graphStatus GetPlatformInfo() = 0;
    virtual bool IsCapable() = 0;
    virtual ge::graphStatus DoOpTiling() = 0;
    virtual ge::graphStatus DoLibApiTiling() = 0;
    virtual ge::graphStatus GetWorkspaceSize() = 0;
    virtual ge::graphStatus PostTiling() = 0;
    virtual uint64_t GetTilingKey() const = 0;
    virtual void DumpTilingInfo() {}

    gert::TilingContext* context_;
    uint32_t blockDim_ = 0;
    uint64_t workspaceSize_ = 0, tilingKey_ = 0;
    AiCoreParams aicoreParams_{};
};
}  // namespace Ops::Base
