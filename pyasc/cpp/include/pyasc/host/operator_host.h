// What every host file of an operator expects to find.
#pragma once
#include <algorithm>
#include <array>
#include <cfloat>
#include <climits>
#include <functional>
#include <iostream>
#include <memory>
#include <numeric>
#include <set>
#include <tuple>
#include <unordered_map>
#include <unordered_set>
#include "pyasc/host/definitions.h"
#include "pyasc/host/securec.h"
#include "pyasc/host/utilities.h"

using std::map, std::string, std::vector;
namespace AscendC {}
#ifndef likely
#define likely(x) __builtin_expect(!!(x), 1)
#define unlikely(x) __builtin_expect(!!(x), 0)
#endif
