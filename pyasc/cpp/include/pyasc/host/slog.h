#pragma once
#include "pyasc/host/operator_host.h"

enum { DLOG_DEBUG, DLOG_INFO, DLOG_WARN, DLOG_ERROR };
enum { OP = 63 };
inline int CheckLogLevel(int, int) { return 0; }
