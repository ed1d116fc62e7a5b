// Stands in for the common headers of Huawei's repositories, when a folder has been copied out of one.
#pragma once
#include "pyasc/host/ops_logs.h"
#include "pyasc/host/tiling_class.h"
#include "pyasc/host/tiling_util.h"

namespace pyasc::repository {
using Ops::Base::AiCoreParams, Ops::Base::CompileInfoCommon, Ops::Base::TilingBaseClass;
using Ops::Base::EnsureNotScalar, Ops::Base::IsRegbaseSocVersion;

class TilingRegistry {
    std::map<std::string, std::map<int32_t, Step<gert::TilingContext>>> templates_;

public:
    static TilingRegistry& GetInstance()
    {
        static TilingRegistry registry;
        return registry;
    }
    template <class Class> bool add(const char* op, int32_t priority)
    {
        return templates_[op][priority] = [](gert::TilingContext* context) { return std::make_unique<Class>(context)->DoTiling(); };
    }
    ge::graphStatus DoTilingImpl(gert::TilingContext* context)
    {
        for (auto [priority, tile] : templates_[context->GetNodeType()]) {
            if (const ge::graphStatus status = tile(context); status != ge::GRAPH_PARAM_INVALID) return status;
        }
        return logError("no tiling template is capable of this call"), ge::GRAPH_FAILED;
    }
};
}  // namespace pyasc::repository

namespace Ops::NN::Optiling { using namespace pyasc::repository; }
namespace Ops::NN::OpTiling { using namespace pyasc::repository; }
namespace Ops::Math::OpTiling { using namespace pyasc::repository; }
namespace Ops::Transformer::OpTiling { using namespace pyasc::repository; }

#define REGISTER_TILING_TEMPLATE(op, Class, priority) \
    static const bool PYASC_UNIQUE = ::pyasc::repository::TilingRegistry::GetInstance().add<Class>(op, priority)
#define REGISTER_OPS_TILING_TEMPLATE(Op, Class, priority) REGISTER_TILING_TEMPLATE(#Op, Class, priority)
#define OP_TILING_CHECK(failed, log, ...) PYASC_WHEN((failed), log; __VA_ARGS__)
#define VECTOR_INNER_ERR_REPORT_TILIING(op, ...) ::pyasc::logError(__VA_ARGS__)
template <class... None> std::string Shape2String(const gert::Shape& shape, None...) { return Ops::Base::ToString(shape); }
