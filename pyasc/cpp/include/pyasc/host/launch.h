// Launches, and the device memory of a program. program.py answers.
#pragma once
#include "pyasc/wire.h"

namespace pyasc {
// host.cpp
void* allocate(size_t size, bool isWritten);
bool release(void* address);

// What a stream does later: a model keeps a list of these while it is captured.
struct Task {
    Task* next = nullptr;
    virtual void run() = 0;
    virtual ~Task() { delete next; }
};
inline Task** captureEnd;
inline uint64_t launchKey;
inline int launchMode = -1;

template <class Work> void enqueue(Work work)
{
    struct Kept : Task {
        Work work;
        Kept(Work work) : work(work) {}
        void run() override { work(); }
    };
    if (captureEnd) captureEnd = &(*captureEnd = new Kept(work))->next;
    else work();
}

template <class Body> void runBody(void* body) { (*static_cast<Body*>(body))(); }

// `kernel<<<blocks, l2, stream>>>(arguments)` is `Launch(blocks, l2, stream).of(a lambda that calls kernel)(arguments)`.
struct Launch {
    int64_t blocks;
    template <class... Rest> Launch(int64_t blocks, const Rest&...) : blocks(blocks) {}
    template <class Kernel> auto of(Kernel kernel) const
    {
        return [blocks = blocks, kernel](auto... arguments) {
            enqueue([=, key = launchKey, mode = launchMode] {
                auto body = [=]() mutable { kernel(arguments...); };
                call("launch", blocks, key, mode);
                runBlocks(runBody<decltype(body)>, &body);
            });
            return 0;
        };
    }
};
}  // namespace pyasc
