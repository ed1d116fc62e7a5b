// A graph's prototype says nothing that the OpDef does not.
#pragma once
#include "pyasc/host/operator_host.h"

namespace pyasc {
struct Dropped { constexpr Dropped next() const { return {}; } };
}
#define REG_OP(Op) static constexpr auto PYASC_UNIQUE = ::pyasc::Dropped{}
#define INPUT(...) next()
#define OPTIONAL_INPUT(...) next()
#define DYNAMIC_INPUT(...) next()
#define OUTPUT(...) next()
#define DYNAMIC_OUTPUT(...) next()
#define ATTR(...) next()
#define REQUIRED_ATTR(...) next()
#define DATATYPE(...) next()
#define OP_END_FACTORY_REG(Op) next();
