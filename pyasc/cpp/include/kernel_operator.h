// Ascend C for pyasc's simulator. The files in "generated/" are written by header.py, from pyasc.cpp_api.
#pragma once
#include <cstddef>
#include <cstdint>
#include <limits>
#include <tuple>
#include <type_traits>
#include <utility>
#if __has_include(<bits/stl_algobase.h>)  // std::min and std::max, without all the names of <algorithm>
#include <bits/stl_algobase.h>
#endif
#include "pyasc/wire.h"
#include "generated/types.h"
#include "pyasc/macros.h"
#include "pyasc/scalars.h"
#include "pyasc/tensors.h"
#include "generated/calls.h"
#include "pyasc/operators.h"
#include "pyasc/buffers.h"
#include "pyasc/matmul.h"
#include "pyasc/host/launch.h"
