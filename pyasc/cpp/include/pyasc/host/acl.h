// AscendCL. All work is done at once, so streams and events have nothing to order.
#pragma once
#include "pyasc/host/launch.h"

using aclError = int;
using aclrtStream = void*;
using aclrtContext = void*;
using aclrtEvent = void*;
using aclmdlRI = void*;
using aclFloat16 = uint16_t;
constexpr aclError ACL_SUCCESS = 0, ACL_ERROR_NONE = 0, ACL_ERROR_INVALID_PARAM = 100000, ACL_ERROR_REPEAT_INITIALIZE = 100002,
                   ACL_ERROR_BAD_ALLOC = 200000, ACL_ERROR_FAILURE = 500000;
constexpr uint32_t ACL_EVENT_SYNC = 1, ACL_EVENT_CAPTURE_STREAM_PROGRESS = 2, ACL_EVENT_TIME_LINE = 8;
constexpr uint32_t ACL_STREAM_FAST_LAUNCH = 1, ACL_STREAM_FAST_SYNC = 2;
enum aclrtMemcpyKind {
    ACL_MEMCPY_HOST_TO_HOST, ACL_MEMCPY_HOST_TO_DEVICE, ACL_MEMCPY_DEVICE_TO_HOST, ACL_MEMCPY_DEVICE_TO_DEVICE, ACL_MEMCPY_DEFAULT
};
enum aclrtMemMallocPolicy { ACL_MEM_MALLOC_HUGE_FIRST, ACL_MEM_MALLOC_HUGE_ONLY, ACL_MEM_MALLOC_NORMAL_ONLY };
enum aclrtRunMode { ACL_DEVICE, ACL_HOST };
enum aclmdlRICaptureMode { ACL_MODEL_RI_CAPTURE_MODE_GLOBAL, ACL_MODEL_RI_CAPTURE_MODE_THREAD_LOCAL, ACL_MODEL_RI_CAPTURE_MODE_RELAXED };
enum aclDataType {
    ACL_DT_UNDEFINED = -1, ACL_FLOAT, ACL_FLOAT16, ACL_INT8, ACL_INT32, ACL_UINT8, ACL_INT16 = 6, ACL_UINT16, ACL_UINT32, ACL_INT64,
    ACL_UINT64, ACL_DOUBLE, ACL_BOOL, ACL_BF16 = 27, ACL_INT4 = 29
};

// host.cpp
aclError aclInit(const char* config), aclFinalize();
aclError aclrtSetDevice(int32_t device), aclrtResetDevice(int32_t device), aclrtGetDevice(int32_t* device);
aclError aclrtGetDeviceCount(uint32_t* count), aclrtGetRunMode(aclrtRunMode* mode), aclrtSynchronizeDevice();
aclError aclrtCreateContext(aclrtContext* context, int32_t device), aclrtDestroyContext(aclrtContext), aclrtSetCurrentContext(aclrtContext);
aclError aclrtCreateStream(aclrtStream* stream), aclrtCreateStreamWithConfig(aclrtStream* stream, uint32_t priority, uint32_t flag);
aclError aclrtDestroyStream(aclrtStream), aclrtSynchronizeStream(aclrtStream), aclrtSynchronizeStreamWithTimeout(aclrtStream, int32_t);
aclError aclrtCreateEvent(aclrtEvent* event), aclrtCreateEventWithFlag(aclrtEvent* event, uint32_t flag);
aclError aclrtCreateEventExWithFlag(aclrtEvent* event, uint32_t flag), aclrtDestroyEvent(aclrtEvent), aclrtSynchronizeEvent(aclrtEvent);
aclError aclrtRecordEvent(aclrtEvent, aclrtStream), aclrtResetEvent(aclrtEvent, aclrtStream), aclrtStreamWaitEvent(aclrtStream, aclrtEvent);
aclError aclrtMalloc(void** address, size_t size, aclrtMemMallocPolicy), aclrtFree(void* address);
aclError aclrtMallocHost(void** address, size_t size), aclrtFreeHost(void* address);
aclError aclrtMemcpy(void* dst, size_t capacity, const void* src, size_t size, aclrtMemcpyKind);
aclError aclrtMemcpyAsync(void* dst, size_t capacity, const void* src, size_t size, aclrtMemcpyKind, aclrtStream);
aclError aclrtMemset(void* dst, size_t capacity, int32_t value, size_t size);
aclError aclrtMemsetAsync(void* dst, size_t capacity, int32_t value, size_t size, aclrtStream);
aclError aclmdlRICaptureBegin(aclrtStream, aclmdlRICaptureMode), aclmdlRICaptureEnd(aclrtStream, aclmdlRI* model);
aclError aclmdlRIExecuteAsync(aclmdlRI, aclrtStream), aclmdlRIDestroy(aclmdlRI);
aclError aclmdlRIDebugJsonPrint(aclmdlRI, const char* path, uint32_t flags);
const char *aclGetRecentErrMsg(), *aclrtGetSocName();
float aclFloat16ToFloat(aclFloat16 value);
aclFloat16 aclFloatToFloat16(float value);
