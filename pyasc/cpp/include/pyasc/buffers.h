// Pipes, queues and buffers: each is a handle of its Python twin.
#pragma once

namespace pyasc {
class Buffers {
public:
    Handle twin() const { return twin_.handle.number ? twin_.handle : twin_.handle = create_(); }
    // For a pool of the program's own, which places each buffer itself.
    void InitStartBufHandle(AscendC::TBufHandle, uint8_t count, uint32_t) { call("start_placing", twin(), count); }
    void InitBufHandle(const void*, uint32_t index, AscendC::TBufHandle, uint32_t address, uint32_t bytes) { call("place", twin(), index, address, bytes); }

protected:
    constexpr Buffers(Handle (*create)()) : create_(create) {}

private:
    Twin twin_;
    Handle (*create_)();
};

template <class Self> class Allocator {
public:
#include "generated/Allocator.h"
    template <class Pool, class... Shared> bool InitBufPool(Pool& pool, uint32_t bytes, Shared&... shared)
    {
        call(".InitBufPool", twin(), pool.twin(), bytes, shared.twin()...);
        return pool.placed(), true;
    }

private:
    Handle twin() const { return static_cast<const Self*>(this)->twin(); }
};
}  // namespace pyasc

namespace AscendC {
template <TPosition src, TPosition dst, int32_t depth, auto mask = 0> class TQueBind : public pyasc::Buffers {
public:
    constexpr TQueBind() : Buffers([] { return pyasc::make("TQueBind", src, dst, depth); }) {}
#include "generated/TQueBind.h"
    template <class T> void AllocTensor(LocalTensor<T>& tensor) { tensor = AllocTensor<T>(); }

protected:
    constexpr TQueBind(pyasc::Handle (*create)()) : Buffers(create) {}
};

template <TPosition pos, int32_t depth, auto mask = 0>
class TQue : public TQueBind<pos == TPosition::VECIN ? TPosition::GM : pos, pos == TPosition::VECOUT ? TPosition::GM : pos, depth, mask> {
public:
    constexpr TQue() : TQue::TQueBind([] { return pyasc::make("TQue", pos, depth); }) {}
};
template <TPosition pos, int32_t depth = 1, auto mask = 0> using TSCM = TQueBind<pos, TPosition::TSCM, depth, mask>;

template <TPosition pos = TPosition::LCM> class TBuf : public TQueBind<pos, pos, 0, 0> {
public:
    constexpr TBuf() : TBuf::TQueBind([] { return pyasc::make("TBuf", pos); }) {}
    using pyasc::Buffers::twin;
#include "generated/TBuf.h"
};

template <TPosition pos, uint32_t count = 4> class TBufPool : public pyasc::Allocator<TBufPool<pos, count>> {
public:
    static constexpr TPosition poolPos = pos;
    pyasc::Handle twin() const { return twin_.get("TBufPool", pos, count); }
    void placed() {}

private:
    pyasc::Twin twin_;
};

class TPipe : public pyasc::Allocator<TPipe> {
public:
    TPipe() { if (latest = this; pyasc::inBlock()) twin(); }
    ~TPipe() { if (pyasc::inBlock()) Destroy(); }
    pyasc::Handle twin() const { return twin_.get("TPipe"); }
#include "generated/TPipe.h"
    static inline TPipe* latest;

private:
    pyasc::Twin twin_;
};

template <Hardware hard = Hardware::UB> class LocalMemAllocator {
    static constexpr TPosition positionIn(Hardware memory)
    {
        using P = TPosition;
        constexpr P positions[] = {P::GM, P::VECCALC, P::A1, P::A2, P::B2, P::CO1, P::C2, P::C2PIPE2GM};
        return positions[int(memory)];
    }

public:
#include "generated/LocalMemAllocator.h"

private:
    pyasc::Handle twin() const { return twin_.get("LocalMemAllocator", hard); }
    pyasc::Twin twin_;
};

template <pipe_t from, pipe_t to> class TQueSync {
public:
#include "generated/TQueSync.h"

private:
    pyasc::Handle twin() const { return twin_.get("TQueSync", from, to); }
    pyasc::Twin twin_;
};

template <PipeMode mode> class GroupBarrier {
public:
    GroupBarrier(uint8_t* space, uint32_t arriving, uint32_t waiting) : handle_(pyasc::make("GroupBarrier", space, arriving, waiting)) {}
#include "generated/GroupBarrier.h"

private:
    pyasc::Handle twin() const { return handle_; }
    pyasc::Handle handle_;
};

struct AscendCUtils {
#include "generated/AscendCUtils.h"
    static constexpr int32_t GetC0Count(int32_t size) { return ONE_BLK_SIZE / size; }
};
}  // namespace AscendC

inline AscendC::TPipe* GetTPipePtr() { return AscendC::TPipe::latest; }
namespace AscendC {
using ::GetTPipePtr;
}

#define EXTERN_IMPL_BUFPOOL(Class, pos, count) \
public: \
    static constexpr ::AscendC::TPosition poolPos = pos; \
    void Init() { Reset(); } \
    void Reset() { pyascTop = pyascStart, pyascBuffers = 0; if (pyascTwin.handle.number) ::pyasc::call(".Reset", twin()); } \
    uint32_t GetCurAddr() { return pyascTop; } \
    void SetCurAddr(uint32_t address) { pyascTop = address; } \
    uint8_t GetCurBufSize() { return pyascBuffers; } \
    void SetCurBufSize(uint8_t buffers) { pyascBuffers = buffers; } \
    ::AscendC::TBufHandle GetBufHandle(uint8_t index) { return pyascHandles + index; } \
    ::pyasc::Handle twin() const { return pyascTwin.get("TBufPool", pos, count); } \
    void placed() { pyascTop = pyascStart = ::pyasc::ask("pool_start", twin()).template get<uint32_t>(); } \
    ::pyasc::Twin pyascTwin; \
    uint32_t pyascStart = 0, pyascTop = 0; \
    uint8_t pyascBuffers = 0, pyascHandles[count]
