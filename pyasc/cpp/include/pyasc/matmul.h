// Matmul. Its configs are C++, since they are template arguments.
#pragma once

#include "generated/configs.h"

constexpr MatmulConfig CFG_NORM = GetNormalConfig(), CFG_MDL = GetMDLConfig(), CFG_IBSHARE_NORM = GetIBShareNormConfig();
constexpr MatmulConfig MM_CFG_BB = GetBasicConfig(128, 128, 128);

template <MatmulConfigMode mode, class... Parts> constexpr MatmulConfig GetMMConfig(const Parts&... parts)
{
    constexpr MatmulConfig bases[] = {CFG_NORM, CFG_MDL, GetSpecialMDLConfig(), CFG_IBSHARE_NORM};
    MatmulConfig config = bases[int(mode)];
    (pyasc::overwrite(config, parts), ...);
    return config;
}

namespace AscendC {
template <TPosition position, CubeFormat cubeFormat, class Element, bool transposed = false, LayoutMode layoutMode = LayoutMode::NONE,
          bool shared = false, TPosition source = TPosition::GM>
struct MatmulType {
    using T = Element;
    static constexpr TPosition pos = position, srcPos = source;
    static constexpr CubeFormat format = cubeFormat;
    static constexpr LayoutMode layout = layoutMode;
    static constexpr bool isTrans = transposed, ibShare = shared;
};

template <TPosition position, TPosition index, CubeFormat format, class T, bool transposed = false, LayoutMode layout = LayoutMode::NONE,
          bool shared = false>
struct SparseMatmulType : MatmulType<position, format, T, transposed, layout, shared> {
    static constexpr TPosition indexPosition = index;
};

template <auto out = nullptr, auto a = nullptr, auto b = nullptr> struct MatmulCallBackFunc {
    static constexpr auto DataCopyOutPtr = out;
    static constexpr auto CopyA1Ptr = a;
    static constexpr auto CopyB1Ptr = b;
};

namespace Impl::Detail {
#define PYASC_POLICY(Name) \
    template <const auto& cfg, class Impl, class A, class B, class C, class Bias> struct Name { static constexpr const char* name = #Name; };
PYASC_POLICY(MatmulPolicy) PYASC_POLICY(TrianUpperMatmulPolicy) PYASC_POLICY(TrianLowerMatmulPolicy) PYASC_POLICY(NBuffer33MatmulPolicy)
}  // namespace Impl::Detail

constexpr const MatmulConfig& ToMatmulConfig(const MatmulConfig& config) { return config; }
constexpr const MatmulConfig& ToMatmulConfig(const MatmulApiStaticTiling& tiling) { return tiling.cfg; }

template <class A, class B, class C, class Bias> constexpr MatmulApiStaticTiling GetMatmulApiTiling(const MatmulConfig& config, int32_t = 0)
{
    MatmulApiStaticTiling tiling{};
    tiling.singleCoreM = config.singleCoreM, tiling.singleCoreN = config.singleCoreN, tiling.singleCoreK = config.singleCoreK;
    tiling.baseM = config.basicM, tiling.baseN = config.basicN, tiling.baseK = config.basicK;
    tiling.stepM = tiling.stepN = tiling.stepKa = tiling.stepKb = tiling.depthA1 = tiling.depthB1 = 1;
    tiling.isBias = config.enableSetBias, tiling.cfg = config;
    return tiling;
}

#define PYASC_MATMUL_PARAMETERS \
    class A, class B, class C, class Bias = C, const auto& cfg = CFG_NORM, class Callbacks = MatmulCallBackFunc<>, \
    template <const auto&, class...> class Policy = Impl::Detail::MatmulPolicy
}  // namespace AscendC

namespace pyasc {
template <class M> Handle makeType() { return make("MatmulType", M::pos, M::format, Type<typename M::T>{}, M::isTrans, M::layout); }

// Python's requests to run a callback. Each is read whole before the next call, whose answer overwrites it.
template <auto callback> void copyIn(Answer request)
{
    uint64_t self, tiling, data;
    void* gm;
    int row, column, height, width;
    request.into(self, tiling, data, gm, row, column, height, width);
    callback(AscendC::LocalTensor<int8_t>(make("lent_tensor")), gm, row, column, height, width, tiling, data);
}

template <auto callback> void copyOut(Answer request)
{
    uint64_t self, tiling, data;
    void* gm;
    AscendC::DataCopyOutParams p;
    request.into(self, tiling, data, gm, p.quantMode, p.cBurstNum, p.burstLen, p.dstStride, p.oriNSize, p.quantScalar, p.curM, p.curN);
    callback(gm, AscendC::LocalTensor<int8_t>(make("lent_tensor")), &p, tiling, data);
}

template <auto callback, bool isOut = false> uint64_t requestFor()
{
    if constexpr (std::is_same_v<std::integral_constant<decltype(callback), callback>, std::integral_constant<decltype(callback), nullptr>>) return 0;
    else if constexpr (isOut) return uint64_t(&copyOut<callback>);
    else return uint64_t(&copyIn<callback>);
}

// kinds.py looks for `onCube` in the names of its functions.
template <bool onCube, class A, class B, class C, class Bias, const auto& cfg, class Callbacks, class Policy> class Matmul {
    using TA = typename A::T;
    using TB = typename B::T;
    using TC = typename C::T;
    using TBias = typename Bias::T;
    template <class T> using GlobalTensor = AscendC::GlobalTensor<T>;
    template <class T> using LocalTensor = AscendC::LocalTensor<T>;
    Twin twin_;

public:
    using AType = A;
    using BType = B;
    using CType = C;
    using BiasType = Bias;
    Handle twin() const
    {
        if (twin_.handle.number) return twin_.handle;
        auto config = cfg;
        ScheduleType& schedule = const_cast<MatmulConfig&>(AscendC::ToMatmulConfig(config)).scheduleType;
        if (schedule == ScheduleType::N_BUFFER_33) schedule = ScheduleType::INNER_PRODUCT;  // it is only about speed
        return twin_.get("Matmul", makeType<A>(), makeType<B>(), makeType<C>(), makeType<Bias>(), config, Policy::name,
                         requestFor<Callbacks::DataCopyOutPtr, true>(), requestFor<Callbacks::CopyA1Ptr>(), requestFor<Callbacks::CopyB1Ptr>());
    }
    void Init(const TCubeTiling* tiling, AscendC::TPipe* = nullptr)
    {
        if (tiling) call("init_matmul", twin(), *tiling);
        else call("init_matmul", twin());
    }
#include "generated/Matmul.h"
};

inline void registerMatmuls() {}
template <class M> void registerMatmuls(M& matmul) { matmul.Init(nullptr); }
template <class M, class... Rest> void registerMatmuls(M& matmul, const TCubeTiling* tiling, Rest&&... rest)
{
    matmul.Init(tiling);
    registerMatmuls(rest...);
}
}  // namespace pyasc

namespace AscendC {
template <PYASC_MATMUL_PARAMETERS>
class MatmulImpl : public pyasc::Matmul<true, A, B, C, Bias, cfg, Callbacks, Policy<cfg, void, A, B, C, Bias>> {
    using TC = typename C::T;

public:
    using MatmulImpl::Matmul::twin;
#include "generated/MatmulImpl.h"
};

#ifdef ASCENDC_CUBE_ONLY
template <PYASC_MATMUL_PARAMETERS> using Matmul = MatmulImpl<A, B, C, Bias, cfg, Callbacks, Policy>;
#define REGIST_MATMUL_OBJ(pipe, workspace, ...) ::pyasc::registerMatmuls(__VA_ARGS__)
#else
template <PYASC_MATMUL_PARAMETERS>
class Matmul : public pyasc::Matmul<false, A, B, C, Bias, cfg, Callbacks, Policy<cfg, void, A, B, C, Bias>> {
    using TC = typename C::T;

public:
    using pyasc::Matmul<false, A, B, C, Bias, cfg, Callbacks, Policy<cfg, void, A, B, C, Bias>>::twin;
#include "generated/MatmulClient.h"
};
// The simulator multiplies on the vector cores, so a cube core has no requests to serve.
#define REGIST_MATMUL_OBJ(pipe, workspace, ...) \
    if (::pyasc::ask("serves_requests").get<bool>()) return; else ::pyasc::registerMatmuls(__VA_ARGS__)
#endif
#define REGIST_MATMUL_OBJ_STATIC REGIST_MATMUL_OBJ
#define REGIST_CUBE_OBJ REGIST_MATMUL_OBJ
}  // namespace AscendC
namespace matmul = AscendC;
