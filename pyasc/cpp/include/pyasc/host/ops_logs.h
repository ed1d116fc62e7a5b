// Apart from logs.h, since repositories define these names too.
#pragma once
#include "pyasc/host/operator_host.h"

#define OPS_LOG_E(op, ...) ::pyasc::logError(__VA_ARGS__)
#define OPS_REPORT_VECTOR_INNER_ERR(op, ...) ::pyasc::logError(__VA_ARGS__)
#define OPS_REPORT_CUBE_INNER_ERR(op, ...) ::pyasc::logError(__VA_ARGS__)
#define OPS_LOG_W(...) void()
#define OPS_LOG_I(...) void()
#define OPS_LOG_D(...) void()
#define OPS_ERR_IF(failed, log, ...) PYASC_WHEN((failed), log; __VA_ARGS__)
#define OPS_CHECK(failed, log, ...) PYASC_WHEN((failed), log; __VA_ARGS__)
#define OPS_LOG_E_IF_NULL(context, pointer, ...) PYASC_WHEN((pointer) == nullptr, ::pyasc::logError("%s is null", #pointer); __VA_ARGS__)
