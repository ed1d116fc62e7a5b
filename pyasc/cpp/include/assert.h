// The C library defines `assert` anew at each inclusion. The device's may also have a message, and must outlast that.
#include_next <assert.h>

#ifdef PYASC_DEVICE_ASSERT
#undef assert
#define assert(...) ascendc_assert(__VA_ARGS__)
#endif
