// Only an operator's host code reads the declarations of template keys.
#pragma once
#include "pyasc/host/dtypes.h"

#ifdef PYASC_OPERATOR_HOST
#include "pyasc/host/template_keys.h"
#else
#define ASCENDC_TPL_ARGS_DECL(...)
#define ASCENDC_TPL_SEL(...)
#endif
