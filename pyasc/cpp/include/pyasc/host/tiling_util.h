// Apart from utilities.h, since repositories have functions of these names.
#pragma once
#include "pyasc/host/operator_host.h"

namespace Ops::Base {
inline bool IsRegbaseSocVersion(const gert::PlatformContext*) { return false; }
inline const gert::Shape& EnsureNotScalar(const gert::Shape& shape)
{
    static const gert::Shape one{1};
    return shape.IsScalar() ? one : shape;
}
}  // namespace Ops::Base
