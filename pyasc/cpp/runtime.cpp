// Linked into every program: the channel to Python, a process for each block, crash reports, and raw accesses.
#include <dlfcn.h>
#include <errno.h>
#include <link.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>
#include <unwind.h>
#include "pyasc/wire.h"
#include "host.cpp"

extern "C" void* __real_memmove(void*, const void*, size_t);
extern "C" void* __real_memset(void*, int, size_t);

namespace pyasc {
namespace {
constexpr int MAX_FRAMES = 64, MAX_LIVE_BLOCKS = 4096;
// Every address in GM or UB lies in this window. See addresses.py.
constexpr uintptr_t WINDOW = 1ull << 40, WINDOW_END = 5ull << 44;

int channel = -1;
bool isBlock;
uintptr_t outermost, codeBase;  // the last frame to report, and where the running code was loaded
uint32_t handles;

struct Buffer {
    char* data;
    size_t size, capacity;
    char* extend(size_t count)
    {
        if (size + count > capacity) data = static_cast<char*>(realloc(data, capacity = 2 * (size + count) + 4096));
        return data + (size += count) - count;
    }
    void add(const char* text) { __real_memmove(extend(strlen(text)), text, strlen(text)); }
    void add(uint64_t number)
    {
        if (number > 9) add(number / 10);
        *extend(1) = '0' + number % 10;
    }
} out, in;
size_t starts[4], depth;  // an argument that lies in GM is read in the middle of its call's message

// Without Python there is nothing left to do.
template <class Transfer> void transfer(char* data, size_t size, Transfer step)
{
    while (size) {
        const ssize_t done = step(data, size);
        if (done > 0) data += done, size -= done;
        else if (done == 0 || errno != EINTR) _exit(1);
    }
}

void start(char kind, const char* form)
{
    starts[depth++] = out.size;
    out.add("[\"");
    *out.extend(1) = kind;
    out.add(form);
    out.add("\",\"");
}

void addFrame(uintptr_t returnAddress)
{
    out.add(returnAddress - 1 - codeBase);
    out.add(" ");
}

// Unlike frame pointers, the unwinder gets through the C library.
_Unwind_Reason_Code addUnwound(_Unwind_Context* context, void* count)
{
    int isExact = 0;
    const uintptr_t address = _Unwind_GetIPInfo(context, &isExact);
    if (++*static_cast<int*>(count) > MAX_FRAMES || (outermost && _Unwind_GetCFA(context) > outermost)) return _URC_END_OF_STACK;
    addFrame(address + isExact);
    return _URC_NO_REASON;
}

void startUnwound(char kind, const char* form)
{
    int count = 0;
    start(kind, form);
    _Unwind_Backtrace(addUnwound, &count);
    out.add("\"");
}

// The compiler announces a store before it happens, so it is sent on at the next sign of life.
struct Store {
    char* address;
    size_t size;
    Buffer message, before;
} pending;

void sendStore()
{
    if (const size_t size = pending.size) {
        pending.size = 0;
        starts[depth++] = out.size;
        __real_memmove(out.extend(pending.message.size), pending.message.data, pending.message.size);
        put(Wire{}, Bytes{pending.address, size});
        send();
    }
}

// The simulator owns device memory. This process has only the pages that it touches, as a place to pass bytes through.
bool isOnDevice(const void* address, size_t size)
{
    const uintptr_t first = uintptr_t(address);
    if (!isBlock || first < WINDOW || first >= WINDOW_END || !size) return false;
    for (uintptr_t length = getpagesize(), page = first & -length; page < first + size; page += length) {
        void* mapped = mmap((void*)page, length, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        if (mapped != (void*)page) munmap(mapped, length);
    }
    return true;
}

void beforeLoad(const void* address, size_t size)
{
    if (!isOnDevice(address, size)) return;
    // A copy of a struct announces its store and then its load. So a store that has left no trace may be yet to come.
    const char* first = static_cast<const char*>(address);
    const bool isApart = first + size <= pending.address || pending.address + pending.size <= first;
    const size_t held = pending.size && isApart && !memcmp(pending.address, pending.before.data, pending.size) ? pending.size : 0;
    pending.size -= held;
    const Bytes loaded = ask("load", uint64_t(address), size).bytes;
    __real_memmove(const_cast<void*>(address), loaded.data, loaded.size);
    pending.size = held;
}

void beforeStore(void* address, size_t size)
{
    if (!isOnDevice(address, size)) return;
    begin('!', "store");
    putInteger(uint64_t(address), false);
    const size_t first = starts[--depth], length = out.size - first;
    out.size = first;
    pending.message.size = pending.before.size = 0;
    __real_memmove(pending.message.extend(length), out.data + first, length);
    __real_memmove(pending.before.extend(size), address, size);
    pending.address = static_cast<char*>(address), pending.size = size;
}

void crashed(int number, siginfo_t* info, void*)
{
    out.size = depth = 0;
    sendStore();
    startUnwound('!', "crash");
    putInteger(number, true);
    putInteger(uint64_t(info->si_addr), false);
    send();
    _exit(128 + number);
}

ssize_t printed(void*, const char* text, size_t size)
{
    sendStore();
    startUnwound('!', "print");
    put(Wire{}, Bytes{text, size});
    send();
    return size;
}

void dieWithParent(pid_t parent)
{
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    if (getppid() != parent) _exit(1);
}

__attribute__((constructor(101))) void connect()
{
    if (const char* number = getenv("PYASC_CHANNEL")) channel = atoi(number);
    dieWithParent(getppid());
    static char stack[1 << 16];
    const stack_t alternate{stack, 0, sizeof stack};
    sigaltstack(&alternate, nullptr);
    struct sigaction action{};
    action.sa_sigaction = crashed;
    action.sa_flags = SA_SIGINFO | SA_ONSTACK | SA_RESETHAND;
    const int fatal[] = {SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGABRT, SIGTRAP};
    for (int number : fatal) sigaction(number, &action, nullptr);
}

// With a library, the block runs the function at that offset in it: the same source, as built for a cube core.
struct Order { uint64_t offset; char library[4096]; };

// The channel of the next block, or -1 when the launch is over.
int nextOrder(Order& order)
{
    alignas(cmsghdr) char control[CMSG_SPACE(sizeof(int))];
    iovec part{&order, sizeof order};
    msghdr message{nullptr, 0, &part, 1, control, sizeof control, 0};
    ssize_t size;
    while ((size = recvmsg(channel, &message, MSG_WAITALL)) < 0 && errno == EINTR) {}
    if (size != sizeof order) _exit(1);
    return message.msg_controllen ? *reinterpret_cast<int*>(CMSG_DATA(CMSG_FIRSTHDR(&message))) : -1;
}

[[noreturn]] void runBlock(const Order& order, void (*body)(void*), void* closure)
{
    signal(SIGINT, SIG_IGN);  // Python ends the launch
    munmap((void*)WINDOW, WINDOW_END - WINDOW);
    if (order.library[0]) {
        const link_map* library = static_cast<link_map*>(dlopen(order.library, RTLD_LAZY));
        if (!library) fputs(dlerror(), stderr), _exit(1);
        codeBase = library->l_addr;
        body = reinterpret_cast<void (*)(void*)>(codeBase + order.offset);
    }
    stdout = fopencookie(nullptr, "w", {nullptr, printed, nullptr, nullptr});
    setvbuf(stdout, nullptr, _IONBF, 0);
    isBlock = true, handles = 0, outermost = uintptr_t(__builtin_frame_address(0));
    body(closure);
    fflush(nullptr);
    call("end");
    _exit(0);
}
}  // namespace

bool inBlock() { return isBlock; }
Handle nextHandle() { return {++handles}; }

void markEntry()
{
    static bool isMarked;  // one entry may call another
    void** frame = static_cast<void**>(__builtin_frame_address(0));
    if (!isMarked && isBlock) isMarked = true, outermost = uintptr_t(*frame);
}

void begin(char kind, const char* form)
{
    sendStore();
    if (!isBlock) return startUnwound(kind, form);
    start(kind, form);
    void** frame = static_cast<void**>(__builtin_frame_address(0));
    for (int count = 0; count < MAX_FRAMES && uintptr_t(frame) < outermost; ++count) {
        addFrame(uintptr_t(frame[1]));
        if (*frame <= frame) break;
        frame = static_cast<void**>(*frame);
    }
    out.add("\"");
}

void openList(const char* tag, const char* name)
{
    out.add(",[\""), out.add(tag), out.add("\"");
    if (name) out.add(",\""), out.add(name), out.add("\"");
}

void closeList() { out.add("]"); }

void putInteger(uint64_t value, bool isSigned)
{
    const bool isNegative = isSigned && int64_t(value) < 0;
    out.add(isNegative ? ",-" : ",");
    out.add(isNegative ? -value : value);
}

void putFloat(double value) { putList("float", nullptr, __builtin_bit_cast(uint64_t, value)); }

static void putHex(const char* tag, Bytes bytes)
{
    openList(tag);
    out.add(",\"");
    for (size_t i = 0; i < 2 * bytes.size; ++i) {
        *out.extend(1) = "0123456789abcdef"[static_cast<const uint8_t*>(bytes.data)[i / 2] >> (i % 2 ? 0 : 4) & 15];
    }
    out.add("\"]");
}
void put(Wire, Bytes bytes) { putHex("bytes", bytes); }
void put(Wire, const char* text) { putHex("text", {text, text ? strlen(text) : 0}); }

void send()
{
    out.add("]\n");
    const size_t first = starts[--depth];
    transfer(out.data + first, out.size - first, [](char* data, size_t size) { return ::send(channel, data, size, MSG_NOSIGNAL); });
    out.size = first;
}

Bytes receive()
{
    const auto step = [](char* data, size_t size) { return recv(channel, data, size, 0); };
    for (uint64_t head;; call("returned")) {
        transfer(reinterpret_cast<char*>(&head), sizeof head, step);
        const size_t size = head << 1 >> 1;  // the top bit makes it a request to run a callback
        in.size = 0;
        transfer(in.extend(size), size, step);
        const Answer answer{{in.data, size}};
        if (size == head) return answer.bytes;
        answer.get<void (*)(Answer)>()(answer);
    }
}

void runBlocks(void (*body)(void*), void* closure)
{
    static pid_t live[MAX_LIVE_BLOCKS];
    const pid_t self = getpid();
    int count = 0;
    Order order;
    fflush(nullptr);
    call("blocks", uint64_t(body));
    for (int blockChannel; (blockChannel = nextOrder(order)) >= 0; close(blockChannel)) {
        for (int i = count; i--;) {
            if (waitpid(live[i], nullptr, WNOHANG)) live[i] = live[--count];
        }
        const pid_t child = count < MAX_LIVE_BLOCKS ? fork() : -1;
        if (child > 0) live[count++] = child;
        if (child == 0) {
            dieWithParent(self);
            close(channel);
            channel = blockChannel;
            runBlock(order, body, closure);
        }
    }
    while (count--) kill(live[count], SIGKILL), waitpid(live[count], nullptr, 0);
}
}  // namespace pyasc

// Programs are compiled with -fsanitize=thread, which puts a call before each access. These replace its library.
extern "C" {
#define ACCESSES(size, kind) \
    void __tsan_##kind##read##size(void* address) { pyasc::beforeLoad(address, size); } \
    void __tsan_##kind##write##size(void* address) { pyasc::beforeStore(address, size); }
#define SIZES(kind) ACCESSES(2, kind) ACCESSES(4, kind) ACCESSES(8, kind) ACCESSES(16, kind)
ACCESSES(1, ) SIZES() SIZES(unaligned_)
void __tsan_read_range(void* address, size_t size) { pyasc::beforeLoad(address, size); }
void __tsan_write_range(void* address, size_t size) { pyasc::beforeStore(address, size); }
void __tsan_init() {}
void __tsan_vptr_update(void*, void*) {}
void __tsan_vptr_read(void*) {}
void __tsan_ignore_thread_begin() {}
void __tsan_ignore_thread_end() {}

void* __wrap_memmove(void* dst, const void* src, size_t size)
{
    pyasc::beforeLoad(src, size);
    pyasc::beforeStore(dst, size);
    return __real_memmove(dst, src, size);
}
void* __wrap_memset(void* dst, int value, size_t size)
{
    pyasc::beforeStore(dst, size);
    return __real_memset(dst, value, size);
}
void* __wrap_memcpy(void*, const void*, size_t) __attribute__((alias("__wrap_memmove")));
void* __tsan_memcpy(void*, const void*, size_t) __attribute__((alias("__wrap_memmove")));
void* __tsan_memmove(void*, const void*, size_t) __attribute__((alias("__wrap_memmove")));
void* __tsan_memset(void*, int, size_t) __attribute__((alias("__wrap_memset")));

// The standard library's atomics, in host code.
#define UPDATE(bits, T, name, builtin) T __tsan_atomic##bits##_##name(T* at, T value, int) { return builtin(at, value, __ATOMIC_SEQ_CST); }
#define SWAP(bits, T, name) int __tsan_atomic##bits##_compare_exchange_##name(T* at, T* old, T value, int, int) \
    { return __atomic_compare_exchange_n(at, old, value, false, __ATOMIC_SEQ_CST, __ATOMIC_SEQ_CST); }
#define ATOMICS(bits, T) \
    T __tsan_atomic##bits##_load(T* at, int) { return __atomic_load_n(at, __ATOMIC_SEQ_CST); } \
    void __tsan_atomic##bits##_store(T* at, T value, int) { __atomic_store_n(at, value, __ATOMIC_SEQ_CST); } \
    T __tsan_atomic##bits##_compare_exchange_val(T* at, T old, T value, int, int) { return __sync_val_compare_and_swap(at, old, value); } \
    UPDATE(bits, T, exchange, __atomic_exchange_n) UPDATE(bits, T, fetch_add, __atomic_fetch_add) \
    UPDATE(bits, T, fetch_sub, __atomic_fetch_sub) UPDATE(bits, T, fetch_and, __atomic_fetch_and) \
    UPDATE(bits, T, fetch_or, __atomic_fetch_or) UPDATE(bits, T, fetch_xor, __atomic_fetch_xor) SWAP(bits, T, strong) SWAP(bits, T, weak)
ATOMICS(8, uint8_t) ATOMICS(16, uint16_t) ATOMICS(32, uint32_t) ATOMICS(64, uint64_t)
void __tsan_atomic_thread_fence(int) { __atomic_thread_fence(__ATOMIC_SEQ_CST); }
void __tsan_atomic_signal_fence(int) {}
}
