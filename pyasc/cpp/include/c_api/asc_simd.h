#pragma once
#include "kernel_operator.h"
#include "generated/pointer_calls.h"
