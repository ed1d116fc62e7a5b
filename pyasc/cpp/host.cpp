// Linked into every program: the bodies of acl.h.
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include "pyasc/host/acl.h"

namespace pyasc {
namespace {
const char* recentError;
bool isInitialized;
Task* captured;

aclError require(bool condition, const char* message, aclError status = ACL_ERROR_INVALID_PARAM)
{
    if (condition) return ACL_SUCCESS;
    call("refused", recentError = message);
    return status;
}

template <class T> aclError give(T* result, Same<T> value)
{
    if (result) *result = value;
    return require(result, "the pointer for the result is null");
}

aclError giveHandle(void** result)
{
    static uintptr_t count;
    return give(result, reinterpret_cast<void*>(++count));
}

// Python checks both ranges, and notes what is written.
template <class Write> aclError write(void* dst, size_t capacity, const void* src, size_t size, Write work)
{
    if (!size) return ACL_SUCCESS;
    if (aclError error = require(dst && src, "an address is null")) return error;
    if (aclError error = require(size <= capacity, "the count of bytes exceeds the size given for the destination")) return error;
    enqueue([=] { ask("copy", uint64_t(dst), uint64_t(src), size), work(); });
    return ACL_SUCCESS;
}
}  // namespace

// Device memory is one file, which Python maps too.
void* allocate(size_t size, bool isWritten)
{
    const Answer place = ask("allocate", size, isWritten);
    void* address = place.get<void*>(0);
    const int flags = MAP_SHARED | MAP_FIXED_NOREPLACE;
    return address && mmap(address, place.get<size_t>(1), PROT_READ | PROT_WRITE, flags, place.get<int>(2), place.get<off_t>(3)) == address
        ? address : nullptr;
}

bool release(void* address)
{
    const size_t size = ask("release", uint64_t(address)).get<size_t>();
    if (size) munmap(address, size);
    return !require(size || !address, "this is not the start of device memory, or it was already freed");
}
}  // namespace pyasc
using namespace pyasc;

aclError aclInit(const char*)
{
    const bool isFirst = !isInitialized;
    isInitialized = true;
    return require(isFirst, "aclInit was already called", ACL_ERROR_REPEAT_INITIALIZE);
}
aclError aclFinalize() { return isInitialized = false; }
aclError aclrtSetDevice(int32_t device) { return require(device >= 0, "the number of a device cannot be negative"); }
aclError aclrtResetDevice(int32_t device) { return aclrtSetDevice(device); }
aclError aclrtGetDevice(int32_t* device) { return give(device, 0); }
aclError aclrtGetDeviceCount(uint32_t* count) { return give(count, 1); }
aclError aclrtGetRunMode(aclrtRunMode* mode) { return give(mode, ACL_HOST); }
aclError aclrtCreateContext(aclrtContext* context, int32_t) { return giveHandle(context); }
aclError aclrtCreateStream(aclrtStream* stream) { return giveHandle(stream); }
aclError aclrtCreateStreamWithConfig(aclrtStream* stream, uint32_t, uint32_t) { return giveHandle(stream); }
aclError aclrtCreateEvent(aclrtEvent* event) { return giveHandle(event); }
aclError aclrtCreateEventWithFlag(aclrtEvent* event, uint32_t) { return giveHandle(event); }
aclError aclrtCreateEventExWithFlag(aclrtEvent* event, uint32_t) { return giveHandle(event); }

#define NO_EFFECT(name, ...) aclError aclrt##name(__VA_ARGS__) { return ACL_SUCCESS; }
NO_EFFECT(SynchronizeDevice) NO_EFFECT(DestroyContext, aclrtContext) NO_EFFECT(SetCurrentContext, aclrtContext)
NO_EFFECT(DestroyStream, aclrtStream) NO_EFFECT(SynchronizeStream, aclrtStream) NO_EFFECT(SynchronizeStreamWithTimeout, aclrtStream, int32_t)
NO_EFFECT(DestroyEvent, aclrtEvent) NO_EFFECT(SynchronizeEvent, aclrtEvent) NO_EFFECT(RecordEvent, aclrtEvent, aclrtStream)
NO_EFFECT(ResetEvent, aclrtEvent, aclrtStream) NO_EFFECT(StreamWaitEvent, aclrtStream, aclrtEvent)

aclError aclrtMalloc(void** address, size_t size, aclrtMemMallocPolicy)
{
    if (aclError error = require(address && size, "the size is 0, or the pointer for the result is null")) return error;
    return require(*address = allocate(size, false), "there is not that much device memory", ACL_ERROR_BAD_ALLOC);
}
aclError aclrtFree(void* address) { return release(address) ? ACL_SUCCESS : ACL_ERROR_INVALID_PARAM; }

aclError aclrtMallocHost(void** address, size_t size)
{
    if (aclError error = require(address && size, "the size is 0, or the pointer for the result is null")) return error;
    return require(*address = calloc(size, 1), "there is not that much host memory", ACL_ERROR_BAD_ALLOC);
}
aclError aclrtFreeHost(void* address) { return free(address), ACL_SUCCESS; }

aclError aclrtMemcpy(void* dst, size_t capacity, const void* src, size_t size, aclrtMemcpyKind)
{
    return write(dst, capacity, src, size, [=] { memmove(dst, src, size); });
}
aclError aclrtMemset(void* dst, size_t capacity, int32_t value, size_t size)
{
    return write(dst, capacity, &value, size, [=] { memset(dst, value, size); });
}
aclError aclrtMemcpyAsync(void* dst, size_t capacity, const void* src, size_t size, aclrtMemcpyKind kind, aclrtStream)
{
    return aclrtMemcpy(dst, capacity, src, size, kind);
}
aclError aclrtMemsetAsync(void* dst, size_t capacity, int32_t value, size_t size, aclrtStream)
{
    return aclrtMemset(dst, capacity, value, size);
}

aclError aclmdlRICaptureBegin(aclrtStream, aclmdlRICaptureMode)
{
    if (aclError error = require(!captureEnd, "a capture has already begun")) return error;
    captured = nullptr, captureEnd = &captured;
    return ACL_SUCCESS;
}
aclError aclmdlRICaptureEnd(aclrtStream, aclmdlRI* model)
{
    if (aclError error = require(captureEnd, "no capture has begun")) return error;
    captureEnd = nullptr;
    return give(model, captured);
}
aclError aclmdlRIExecuteAsync(aclmdlRI model, aclrtStream)
{
    for (Task* task = static_cast<Task*>(model); task; task = task->next) task->run();
    return ACL_SUCCESS;
}
aclError aclmdlRIDestroy(aclmdlRI model) { return delete static_cast<Task*>(model), ACL_SUCCESS; }
aclError aclmdlRIDebugJsonPrint(aclmdlRI model, const char* path, uint32_t)
{
    FILE* file = path ? fopen(path, "w") : nullptr;
    if (aclError error = require(file, "the file cannot be written")) return error;
    int count = 0;
    for (Task* task = static_cast<Task*>(model); task; task = task->next) ++count;
    fprintf(file, "{\"tasks\": %d}\n", count);
    return fclose(file) ? ACL_ERROR_FAILURE : ACL_SUCCESS;
}

const char* aclGetRecentErrMsg()
{
    const char* message = recentError;
    return recentError = nullptr, message;
}
const char* aclrtGetSocName()
{
    static char name[64];
    const Bytes text = ask("soc_name").bytes;
    snprintf(name, sizeof name, "%.*s", int(text.size), static_cast<const char*>(text.data));
    return name;
}
float aclFloat16ToFloat(aclFloat16 value) { return widen(value, 10); }
aclFloat16 aclFloatToFloat16(float value) { return half(value).bits; }
