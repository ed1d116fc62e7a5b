// The size queries and tiling functions, which are pyasc's own in Python. host_calls.py answers.
#pragma once
#include "pyasc/host/ge.h"
#include "pyasc/host/platform.h"
#include "pyasc/host/tiling_data.h"
#include "generated/host_types.h"

namespace ge {
inline void put(pyasc::Wire wire, const Shape& shape) { pyasc::put(wire, pyasc::items(shape.GetDims().data(), shape.GetDimNum())); }
}

namespace pyasc {
// The answer is a result, and then the tiling's bytes.
template <class S> int64_t filled(S& tiling, Answer answer)
{
    constexpr size_t start = sizeof(Answer::Number);
    if (answer.bytes.size == start + sizeof(S)) memmove((void*)&tiling, static_cast<const char*>(answer.bytes.data) + start, sizeof(S));
    return answer.get<int64_t>();
}
}  // namespace pyasc

namespace AscendC {
using TensorShape = ge::Shape;
using TensorDataType = ge::DataType;
}  // namespace AscendC
#include "generated/host_queries.h"

namespace matmul_tiling {
enum class TPosition { GM, A1, A2, B1, B2, C1, C2, CO1, CO2, VECIN, VECOUT, VECCALC, LCM = VECCALC, SPM, SHM = SPM, TSCM, MAX, C2PIPE2GM };
enum class CubeFormat { ND, NZ, ZN, ZZ, NN, ND_ALIGN, SCALAR, VECTOR, COLUMN_MAJOR, ROW_MAJOR = ND };
enum class ScheduleType { INNER_PRODUCT, OUTER_PRODUCT, N_BUFFER_33 };
enum class DataType { PYASC_DTYPES(PYASC_DT) DT_BFLOAT16, DT_MAX };
enum class MatrixTraverse { NOSET, FIRSTM, FIRSTN };
enum class DequantType { SCALAR, TENSOR };
enum class MatrixMadType { NORMAL, HF32 };

struct MatmulConfigParams {
    int32_t mmConfigType;
    bool enableL1CacheUB;
    ScheduleType scheduleType;
    MatrixTraverse traverse;
    bool enVecND2NZ;
    MatmulConfigParams(int32_t type = 1, bool l1CacheUb = false, ScheduleType schedule = {}, MatrixTraverse order = {}, bool vecNd2Nz = false)
        : mmConfigType(type), enableL1CacheUB(l1CacheUb), scheduleType(schedule), traverse(order), enVecND2NZ(vecNd2Nz) {}
};

class MatmulApiTilingBase {
    int64_t twin_;

protected:
    using I = int32_t;
    explicit MatmulApiTilingBase(const char* kind) : twin_(pyasc::ask("new_tiler", kind).get<int64_t>()) {}
    template <class... A> pyasc::Answer ask(const char* method, const A&... values) const { return pyasc::ask("tiler", twin_, method, values...); }
    template <class... A> I run(const char* method, const A&... values) const { return ask(method, values...).template get<I>(); }
    template <class... A> I read(const char* method, A&... results) const
    {
        const pyasc::Answer answer = ask(method);
        return answer.bytes.size ? answer.into(results...), 0 : -1;
    }

public:
    I SetAType(TPosition at, CubeFormat format, DataType type, bool transposed = false) { return run("set_a_type", at, format, type, transposed); }
    I SetBType(TPosition at, CubeFormat format, DataType type, bool transposed = false) { return run("set_b_type", at, format, type, transposed); }
    I SetCType(TPosition at, CubeFormat format, DataType type) { return run("set_c_type", at, format, type); }
    I SetBiasType(TPosition at, CubeFormat format, DataType type) { return run("set_bias_type", at, format, type); }
    I EnableBias(bool hasBias = false) { return run("enable_bias", hasBias); }
    I SetBias(bool hasBias = false) { return EnableBias(hasBias); }
    I SetDequantType(DequantType type) { return run("set_dequant_type", type); }
    I SetSparse(bool isSparse = false) { return run("set_sparse", isSparse); }
    I SetMadType(MatrixMadType type) { return run("set_mad_type", type); }
    I SetShape(I m, I n, I k) { return run("set_shape", m, n, k); }
    I SetOrgShape(I m, I n, I k) { return SetOrgShape(m, n, k, k); }
    I SetOrgShape(I m, I n, I ka, I kb) { return run("set_org_shape", m, n, ka, kb); }
    I SetALayout(I b, I s, I n, I g, I d) { return run("set_a_layout", b, s, n, g, d); }
    I SetBLayout(I b, I s, I n, I g, I d) { return run("set_b_layout", b, s, n, g, d); }
    I SetCLayout(I b, I s, I n, I g, I d) { return run("set_c_layout", b, s, n, g, d); }
    I SetBatchNum(I count) { return run("set_batch_num", count); }
    I SetBatchInfoForNormal(I batchA, I batchB, I m, I n, I k) { return run("set_batch_info_for_normal", batchA, batchB, m, n, k); }
    I SetBufferSpace(I l1 = -1, I l0c = -1, I ub = -1, I bt = -1) { return run("set_buffer_space", l1, l0c, ub, bt); }
    I SetFixSplit(I baseM = -1, I baseN = -1, I baseK = -1) { return run("set_fix_split", baseM, baseN, baseK); }
    I SetTraverse(MatrixTraverse order) { return run("set_traverse", order); }
    I SetDoubleBuffer(bool, bool, bool, bool, bool = true, bool = true) { return run("set_double_buffer"); }
    I SetSplitRange(I = -1, I = -1, I = -1, I = -1, I = -1, I = -1) { return run("set_split_range"); }
    void SetMatmulConfigParams(const MatmulConfigParams&) { run("set_matmul_config_params"); }
    void SetMatmulConfigParams(I = 1, bool = false, ScheduleType = {}, MatrixTraverse = {}, bool = false) { run("set_matmul_config_params"); }
    int64_t GetTiling(::TCubeTiling& tiling) { return pyasc::filled(tiling, ask("get_tiling", tiling)); }
    I GetBaseM() const { return run("get_base_m"); }
    I GetBaseN() const { return run("get_base_n"); }
    I GetBaseK() const { return run("get_base_k"); }
};

struct MatmulApiTiling : MatmulApiTilingBase {
    MatmulApiTiling(const platform_ascendc::PlatformAscendC& = {}) : MatmulApiTilingBase("MatmulApiTiling") {}
};

struct BatchMatmulTiling : MatmulApiTilingBase {
    BatchMatmulTiling(const platform_ascendc::PlatformAscendC& = {}) : MatmulApiTilingBase("BatchMatmulTiling") {}
    I GetCoreNum(I& cores, I& mCores, I& nCores, I& aCores, I& bCores) { return read("get_core_num", cores, mCores, nCores, aCores, bCores); }
};

struct MultiCoreMatmulTiling : MatmulApiTilingBase {
    MultiCoreMatmulTiling(const platform_ascendc::PlatformAscendC& = {}) : MatmulApiTilingBase("MultiCoreMatmulTiling") {}
    I SetDim(I cores) { return run("set_dim", cores); }
    I SetSingleShape(I m = -1, I n = -1, I k = -1) { return run("set_single_shape", m, n, k); }
    I SetAlignSplit(I m, I n, I k) { return run("set_align_split", m, n, k); }
    I SetSingleRange(I maxM = -1, I maxN = -1, I maxK = -1, I minM = -1, I minN = -1, I minK = -1)
    {
        return run("set_single_range", maxM, maxN, maxK, minM, minN, minK);
    }
    void EnableMultiCoreSplitK(bool isOn) { run("enable_multi_core_split_k", isOn); }
    I GetSingleShape(I& m, I& n, I& k) { return read("get_single_shape", m, n, k); }
    I GetCoreNum(I& cores, I& mCores, I& nCores) { return read("get_core_num", cores, mCores, nCores); }
};
}  // namespace matmul_tiling
