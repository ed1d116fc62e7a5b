// A product in the manner of a sample, with another of Matmul's options for each tiling key.
#include "kernel_operator.h"
#include "lib/matmul_intf.h"

using namespace AscendC;
template <TPosition position, CubeFormat format, class T = half, bool transposed = false> using Of = MatmulType<position, format, T, transposed>;
using Half = Of<TPosition::GM, CubeFormat::ND>;
using Float = Of<TPosition::GM, CubeFormat::ND, float>;
using InL1 = Of<TPosition::TSCM, CubeFormat::NZ>;
template <class T> using Batched = MatmulType<TPosition::GM, CubeFormat::ND, T, false, LayoutMode::NORMAL>;

constexpr MatmulConfig With(bool MatmulConfig::*option, MatmulConfig config = CFG_NORM) { return config.*option = true, config; }
constexpr MatmulConfig PARTIAL = With(&MatmulConfig::isPartialOutput, CFG_MDL), SPLIT = With(&MatmulConfig::isEnableChannelSplit);
constexpr MatmulConfig RELU = With(&MatmulConfig::enableRelu), N_BATCH = With(&MatmulConfig::isNBatch);

template <class T> __aicore__ inline GlobalTensor<T> At(const __gm__ void* address)
{
    GlobalTensor<T> tensor;
    tensor.SetGlobalBuffer((__gm__ T*)address);
    return tensor;
}

__aicore__ inline Nd2NzParams ToNz(int rows, int columns, int pitch) { return Nd2NzParams(1, rows, columns, 0, pitch, (rows + 15) / 16 * 16, 1, 0); }

// A comes from the address in `data`, whatever SetTensorA was given.
__aicore__ inline void CopyA(const LocalTensor<int8_t>& l1, const __gm__ void*, int row, int col, int useM, int useK, const uint64_t tiling, const uint64_t data)
{
    const TCubeTiling& t = *reinterpret_cast<const TCubeTiling*>(tiling);
    DataCopy(l1.ReinterpretCast<half>(), At<half>((__gm__ void*)data)[row * t.baseM * t.Ka + col * t.baseK], ToNz(useM, useK, t.Ka));
}

template <bool transposed>
__aicore__ inline void CopyB(const LocalTensor<int8_t>& l1, const __gm__ void* gm, int row, int col, int useK, int useN, const uint64_t tiling, const uint64_t)
{
    const TCubeTiling& t = *reinterpret_cast<const TCubeTiling*>(tiling);
    if (transposed) DataCopy(l1.ReinterpretCast<half>(), At<half>(gm)[col * t.baseN * t.Kb + row * t.baseK], ToNz(useN, useK, t.Kb));
    else DataCopy(l1.ReinterpretCast<half>(), At<half>(gm)[row * t.baseK * t.N + col * t.baseN], ToNz(useK, useN, t.N));  // @load
}

// It rectifies the first row of tiles.
__aicore__ inline void CopyOut(const __gm__ void* gm, const LocalTensor<int8_t>& l0c, const void* params, const uint64_t, const uint64_t)
{
    const DataCopyOutParams& p = *static_cast<const DataCopyOutParams*>(params);
    const uint16_t rows = p.burstLen / 2;
    Fixpipe(At<float>(gm), l0c.ReinterpretCast<float>(), FixpipeParamsV220(p.oriNSize, rows, (rows + 15) / 16 * 16, p.dstStride, p.curM == 0));
}

struct Product {
    TPipe pipe;
    TCubeTiling t;
    GlobalTensor<half> a, b;
    GlobalTensor<float> c;

    template <class M, class Work> __aicore__ inline void Run(Work work)
    {
        M mm;
        REGIST_MATMUL_OBJ(&pipe, GetSysWorkSpacePtr(), mm, &t);
        if (GetBlockIdx() >= t.usedCoreNum) return;
        mm.SetUserDefInfo(reinterpret_cast<uint64_t>(&t)), mm.SetSelfDefineData(reinterpret_cast<uint64_t>(a.GetPhyAddr()));
        mm.SetTensorA(a), mm.SetTensorB(b, M::BType::isTrans);
        work(mm);
        mm.End();
    }

    template <TPosition from, class M, class Fill> __aicore__ inline void ThroughL1(M& mm, Fill fill)
    {
        TSCM<from, 1> scm;
        pipe.InitBuffer(scm, 1, t.M * t.Ka * sizeof(half));
        LocalTensor<half> local = scm.template AllocTensor<half>();
        fill(local);
        scm.EnQue(local);
        local = scm.template DeQue<half>();
        mm.SetTensorA(local), mm.IterateAll(c);
        scm.FreeTensor(local);
    }
};

__global__ __aicore__ void options(GM_ADDR a, GM_ADDR b, GM_ADDR c, GM_ADDR workspace, TCubeTiling t)
{
    Product p;
    p.t = t, p.a = At<half>(a), p.b = At<half>(b), p.c = At<float>(c);
    auto all = [&](auto& mm) { mm.IterateAll(p.c); };
    auto added = [&](auto& mm) { while (mm.Iterate()) mm.GetTensorC(p.c, 1); };
    if (TILING_KEY_IS(1)) {
        p.Run<Matmul<InL1, Half, Float>>([&](auto& mm) {
            p.ThroughL1<TPosition::GM>(mm, [&](auto& l1) { DataCopy(l1, p.a, ToNz(t.M, t.Ka, t.Ka)); });
        });
    } else if (TILING_KEY_IS(2)) {
        p.Run<Matmul<Half, Half, Float, Float, PARTIAL>>([&](auto& mm) {
            for (int step = 0; mm.Iterate(); ++step) if (step % 3 == 1) mm.GetTensorC(p.c);
        });
    } else if (TILING_KEY_IS(3)) {
        p.Run<Matmul<Half, Half, Of<TPosition::GM, CubeFormat::NZ, float>, Float, SPLIT>>(all);
    } else if (TILING_KEY_IS(4)) {
        p.Run<Matmul<Half, Half, Float, Float, RELU>>([&](auto& mm) { mm.SetTensorB(half(2)), all(mm); });
    } else if (TILING_KEY_IS(5)) {
        p.Run<Matmul<Half, Half, Float, Float, CFG_NORM, MatmulCallBackFunc<>, Impl::Detail::TrianUpperMatmulPolicy>>(all);
    } else if (TILING_KEY_IS(6)) {
        p.Run<Matmul<Half, Half, Float, Float, CFG_NORM, MatmulCallBackFunc<>, Impl::Detail::TrianLowerMatmulPolicy>>(added);
    } else if (TILING_KEY_IS(7)) {
        p.Run<Matmul<Half, Half, Float, Float, CFG_NORM, MatmulCallBackFunc<nullptr, CopyA>>>([&](auto& mm) { mm.SetTensorA(p.b), all(mm), all(mm), all(mm); });
    } else if (TILING_KEY_IS(8)) {
        p.Run<Matmul<Half, Half, Float, Float, CFG_MDL, MatmulCallBackFunc<CopyOut, CopyA, CopyB<false>>>>([&](auto& mm) { added(mm), added(mm); });
    } else if (TILING_KEY_IS(9)) {
        p.Run<Matmul<Half, Of<TPosition::GM, CubeFormat::ND, half, true>, Float, Float, CFG_NORM, MatmulCallBackFunc<nullptr, nullptr, CopyB<true>>>>(all);
    } else if (TILING_KEY_IS(10)) {
        p.Run<Matmul<Half, Of<TPosition::GM, CubeFormat::COLUMN_MAJOR>, Float>>(all);
    } else if (TILING_KEY_IS(11)) {
        p.Run<Matmul<Batched<half>, Batched<half>, Batched<float>, Float, N_BATCH>>([&](auto& mm) {
            mm.SetWorkspace(p.c), mm.IterateNBatch(1, 1, 1, false), mm.IterateNBatch(1, 1, 1, false, 0, 0, 0, true, 1);
        });
    }
#ifndef ASCENDC_CUBE_ONLY
    if (TILING_KEY_IS(12) || TILING_KEY_IS(13)) {
        p.Run<Matmul<InL1, Half, Float>>([&](auto& mm) {
            TQue<TPosition::VECIN, 1> inputs;
            p.pipe.InitBuffer(inputs, 1, t.M * t.Ka * sizeof(half));
            LocalTensor<half> x = inputs.AllocTensor<half>();
            DataCopy(x, p.a, t.M * t.Ka);
            inputs.EnQue(x);
            x = inputs.DeQue<half>();
            Abs(x, x, t.M * t.Ka);
            p.ThroughL1<TPosition::VECOUT>(mm, [&](auto& l1) {
                if (TILING_KEY_IS(12)) DataCopy(l1, x, ToNz(t.M, t.Ka, t.Ka));
                else DataCopyPad(l1, x, DataCopyParams(1, t.M * t.Ka * sizeof(half), 0, 0), ToNz(t.M, t.Ka, t.Ka));
            });
            inputs.FreeTensor(x);
        });
    } else if (TILING_KEY_IS(14)) {
        p.Run<Matmul<Half, Half, Of<TPosition::VECIN, CubeFormat::ND, float>>>([&](auto& mm) {
            LocalTensor<float> tile(TPosition::VECIN, 0, 16 * 16);
            mm.Iterate(), mm.template GetTensorC<true, true>(tile, 0, true, 16, 13, 3 * sizeof(float), 0);
            DataCopy(p.c, tile, DataCopyParams(16, 2, 0, t.N / 8 - 2));
        });
    }
#endif
}
