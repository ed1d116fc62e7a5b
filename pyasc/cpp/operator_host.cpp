// The main function of an operator's host code: it infers or tiles one call, which operator_host.py describes.
#include "pyasc/host/tiling_util.h"

namespace pyasc {
Functions& functionsOf(const char* op)
{
    static std::map<std::string, Functions> all;
    return all[op];
}

namespace {
constexpr size_t TILING_CAPACITY = 1 << 20;

// The request is 64-bit words. Bytes are a count, and are then padded to whole words.
const int64_t* cursor;
int64_t word() { return *cursor++; }
const char* bytes()
{
    const int64_t size = word();
    const char* data = reinterpret_cast<const char*>(cursor);
    cursor += size < 0 ? 0 : (size + 7) / 8;
    return size < 0 ? nullptr : data;
}

void read(Ports& ports)
{
    for (int64_t left = word(); left--;) {
        ports.ports.push_back({ports.tensors.size(), size_t(word())});
        for (size_t i = 0; i < ports.ports.back().count; ++i) {
            gert::Tensor& tensor = ports.tensors.emplace_back();
            tensor.dtype = ge::DataType(word());
            tensor.format = ge::Format(word());
            gert::Shape& shape = tensor.shape.MutableOriginShape();
            for (int64_t rank = word(); rank--;) shape.AppendDim(word());
            tensor.shape.MutableStorageShape() = shape;
            for (int64_t axis = shape.GetDimNum(), step = 1; axis--; step *= shape[axis]) tensor.stride.SetDim(axis, step);
            tensor.data = bytes();
        }
    }
}

template <class Context> bool succeeds(Step<Context> step, Context&& context, const gert::ComputeNodeInfo& node)
{
    context.node = &node;
    return !step || step(&context) == ge::GRAPH_SUCCESS;
}

void infer(const Functions& functions, const gert::ComputeNodeInfo& node)
{
    if (!succeeds(functions.inferDataType, {}, node) || !succeeds(functions.inferShape, {}, node)) return;
    for (const gert::Tensor& tensor : node.outputs.tensors) {
        call("output", int(tensor.dtype), items(&tensor.GetOriginShape()[0], tensor.GetOriginShape().GetDimNum()));
    }
    call("done", bool(functions.inferShape));
}

void tile(const Functions& functions, const gert::ComputeNodeInfo& node)
{
    if (!functions.tiling) return logError("the folder registers no tiling function for %s", node.type);
    gert::TilingParseContext parsing{};
    gert::TilingContext context{};
    context.compileInfo = parsing.compileInfo = functions.makeCompileInfo ? functions.makeCompileInfo() : nullptr;
    context.tiling = {calloc(TILING_CAPACITY, 1), TILING_CAPACITY, 0};
    if (!succeeds(functions.parse, std::move(parsing), node) || !succeeds(functions.tiling, std::move(context), node)) return;
    flushMirrors();
    const Bytes data{context.tiling.data, std::min(context.tiling.size, TILING_CAPACITY)};
    call("done", context.blocks, context.key, data, context.workspaces[0], context.needsZeros);
}
}  // namespace
}  // namespace pyasc

// A repository's headers declare these, and leave their bodies to its own build.
#define SHARED(Repository) \
    namespace Ops::Repository::OpTiling { \
    [[gnu::weak]] bool IsRegbaseSocVersion(const gert::TilingContext*) { return false; } \
    [[gnu::weak]] bool IsRegbaseSocVersion(const gert::TilingParseContext*) { return false; } \
    [[gnu::weak]] const gert::Shape& EnsureNotScalar(const gert::Shape& shape) { return Base::EnsureNotScalar(shape); } \
    }
SHARED(NN) SHARED(Math) SHARED(Transformer)

int main()
{
    using namespace pyasc;
    const Bytes answer = ask("request").bytes;
    if (!answer.size) return 0;  // the declarations were all that was wanted
    cursor = static_cast<int64_t*>(memmove(malloc(answer.size), answer.data, answer.size));
    const bool isTiling = word();
    gert::ComputeNodeInfo node{bytes()};
    read(node.inputs), read(node.outputs);
    for (int64_t left = word(); left--;) node.attrs.values.push_back(bytes());
    try {
        (isTiling ? tile : infer)(functionsOf(node.type), node);
    } catch (const std::exception& error) {
        logError("it threw an exception: %s", error.what());
    }
}
