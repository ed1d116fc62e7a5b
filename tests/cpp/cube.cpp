// c = a @ b for 32 x 32 half matrices, in a different way for each tiling key.
#include "lib/matmul_intf.h"

using namespace AscendC;
constexpr uint32_t N = 32, SIZE = N * N;
using Half = MatmulType<TPosition::GM, CubeFormat::ND, half, true>;
using Float = matmul::MatmulType<TPosition::GM, CubeFormat::ND, float>;
using Batched = MatmulType<TPosition::GM, CubeFormat::ND, half, false, LayoutMode::NORMAL>;
using BatchedFloat = MatmulType<TPosition::GM, CubeFormat::ND, float, false, LayoutMode::NORMAL>;

constexpr MatmulConfig Shaped()
{
    MatmulConfig config = GetMMConfig<MatmulConfigMode::CONFIG_MDL>(MatmulShapeParams{N, N, N, N, N, N}, MatmulBiasParams{false});
    config.enUnitFlag = GetNormalConfig().enUnitFlag && MM_CFG_BB.basicM == 128 && CFG_IBSHARE_NORM.doIBShareNorm;
    config.scheduleType = ScheduleType::N_BUFFER_33;
    return config;
}
constexpr MatmulApiStaticTiling STATIC = GetMatmulApiTiling<Half, Half, Float, Float>(Shaped());
constexpr MatmulConfig OUTER = GetMMConfig<MatmulConfigMode::CONFIG_NORM>(MatmulFuncParams{.scheduleType = ScheduleType::OUTER_PRODUCT});
constexpr MatmulConfig N_BATCH = GetNormalConfig(false, true);
static_assert(ToMatmulConfig(STATIC).doMultiDataLoad && Half::isTrans && Float::pos == TPosition::GM && CFG_MDL.enableReuse);

struct Operands {
    GlobalTensor<half> a, b;
    GlobalTensor<float> c;
    template <class M> void Give(M& mm) { mm.SetTensorA(a), mm.SetTensorB(b, false); }
};

template <HardEvent event> __aicore__ inline void Sync() { SetFlag<event>(EVENT_ID4), WaitFlag<event>(EVENT_ID4); }

__aicore__ inline void ByHand(Operands& gm)
{
    LocalMemAllocator<Hardware::L1> l1;
    LocalTensor<half> a1 = l1.Alloc<half, SIZE>(), b1 = l1.Alloc<TPosition::B1, half>(SIZE);
    LocalTensor<half> a2(TPosition::A2, 0, SIZE), b2(TPosition::B2, 0, SIZE);
    LocalTensor<float> sums(TPosition::CO1, 0, SIZE);
    Fill(a1, {1, 64, 0, 0}), PipeBarrier<PIPE_MTE2>();
    DataCopy(a1, gm.a, {1, N, N, 0, N, N, 1, 0}), DataCopy(b1, gm.b, Nd2NzParams(1, N, N, 0, N, N, 1, 0));
    Sync<HardEvent::MTE2_MTE1>();
    const uint8_t pads[PAD_SIZE] = {};
    SetFmatrix(1, N, pads, FmatrixMode::FMATRIX_LEFT), SetLoadDataPaddingValue(half(0)), SetLoadDataBoundary(0), SetLoadDataRepeat({0, 1, 0});
    LoadData(a2, a1, LoadData3DParamsV2<half>(pads, 1, N, N, N, N, 0, 0, 1, 1, 1, 1, 1, 1, false, false, 0));
    LoadData(b2, b1, LoadData2dParams(0, 2, 2, 0, 0, true, 0)), LoadDataWithTranspose(b2[SIZE / 2], b1, {1, 2, 2, 0, 0});
    Sync<HardEvent::MTE1_M>();
    SetHF32Mode(false), SetHF32TransMode(HF32TransMode::NEAREST_EVEN), SetMMRowMajor(), SetMMLayoutTransform(false);
    Mmad(sums, a2, b2, {N, N, N, 0, false, true});
    Sync<HardEvent::M_FIX>();
    SetFixpipeNz2ndFlag(1, 0, 0), SetFixpipePreQuantFlag(0);
    DataCopy(gm.c, sums, DataCopyCO12DstParams(N, N, N, N, QuantMode_t::NoQuant, 0, false, true));
    Fixpipe<float, float, CFG_ROW_MAJOR>(gm.c, sums, FixpipeParamsV220(N, N, N, N, false));
}

// For most keys it has no type, so that its cores must be inferred.
__global__ __aicore__ void product(GM_ADDR a, GM_ADDR b, GM_ADDR c, GM_ADDR workspace, TCubeTiling tiling)
{
    Operands gm;
    gm.a.SetGlobalBuffer((__gm__ half*)a), gm.b.SetGlobalBuffer((__gm__ half*)b), gm.c.SetGlobalBuffer((__gm__ float*)c);
    TPipe pipe;
#ifndef CLIENT
    if (TILING_KEY_IS(1)) {
#ifdef __DAV_C220_CUBE__
        ByHand(gm);
#endif
    } else if (TILING_KEY_IS(2)) {
        MatmulImpl<Half, Half, Float, Float, STATIC, MatmulCallBackFunc<nullptr>, Impl::Detail::NBuffer33MatmulPolicy> mm;
        mm.SetSubBlockIdx(0), mm.Init(nullptr, &pipe), mm.SetOrgShape(N, N, N), gm.Give(mm), mm.IterateAll(gm.c), mm.End();
    }
    if constexpr (g_coreType == AIC) CrossCoreSetFlag<2, PIPE_FIX>(8), NotifyEvent<PIPE_FIX>(9);
    if ASCEND_IS_AIV { CrossCoreWaitFlag(8), WaitEvent(9); }
    TBuf<> buffer;
    pipe.InitBuffer(buffer, 32);
    Duplicate(buffer.Get<float>(), 0.0f, 8);  // a cube core skips it
#else
    KERNEL_TASK_TYPE(4, KERNEL_TYPE_MIX_AIC_1_1);
    KERNEL_TASK_TYPE(5, KERNEL_TYPE_MIX_AIC_1_2);
    Matmul<Half, Half, Float> mm;
    Matmul<Batched, Batched, BatchedFloat, BatchedFloat, N_BATCH> batched;
    Matmul<Half, Half, Float, Float, OUTER> outer;
    REGIST_MATMUL_OBJ(&pipe, GetSysWorkSpacePtr(), mm, &tiling, batched, &tiling, outer, &tiling);
    if (GetSubBlockIdx()) return;
    gm.Give(mm), gm.Give(batched), gm.Give(outer);
    mm.SetSingleShape(N, N, N), mm.SetTail(), mm.SetOrgShape(N, N, N, N), mm.DisableBias(), mm.SetHF32(), mm.SetUserDefInfo(0);
    if (TILING_KEY_IS(3)) {
        mm.IterateAll<false>(gm.c, 0, false, true), mm.WaitIterateAll();
    } else if (TILING_KEY_IS(4)) {
        while (mm.template Iterate<true>()) mm.GetTensorC(gm.c);
    } else if (TILING_KEY_IS(5)) {
        batched.IterateBatch(gm.c, 1, 1, false);
    } else if (TILING_KEY_IS(6)) {
        batched.SetWorkspace(gm.c), batched.IterateNBatch(1, 1, 1, false);
        ASSERT(batched.GetBatchTensorC(1, 1).GetPhyAddr() == gm.c.GetPhyAddr());
    } else if (TILING_KEY_IS(7)) {
        outer.IterateAll(gm.c);
    } else if (TILING_KEY_IS(8)) {
        while (outer.Iterate()) outer.GetTensorC(gm.c);
    }
    mm.End();
#endif
}
