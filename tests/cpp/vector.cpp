// The classes, macros and scalar functions of the vector side. Each tiling key runs one part, which checks itself.
#include <cstdlib>
#include "kernel_operator.h"
#include "adv_api/math/tanh.h"
#include "c_api/asc_simd.h"
#include "impl/dav_c220/kernel_operator_reg_others_impl.h"
#include "kernel_operator_list_tensor_intf.h"
#include "kernel_tiling/kernel_tiling.h"
#include "lib/matmul_intf.h"
#include "op_kernel/math_util.h"
#include "op_kernel/platform_util.h"

using namespace AscendC;
using namespace matmul;

struct Inner { int16_t steps[3]; half scale; };
struct Base { uint8_t flag; };
struct Tiling : Base { int64_t total; Inner inner; SoftMaxTiling softmax; };
struct Narrow { int8_t total; };

#if ORIG_DTYPE_X != DT_FLOAT16 || DT_FLOAT16 != 1 || FORMAT_ND != 2 || __CCE_AICORE__ != 220 || __NPU_ARCH__ != 2201 || !defined(__DAV_C220_VEC__)
#error
#endif
static_assert(g_coreType == AIV && AIC == 1 && MIX == 0 && sizeof(half) == 2 && sizeof(TCubeTiling) == 200);
static_assert(IsSameType<PrimT<float32_t>, float>::value && Std::is_same_v<__bf16, bfloat16_t> && SupportType<half, int, float16_t>());
static_assert(Std::is_same_v<Conditional<true, Std::remove_cv_t<const int>, void>::type, int> && Std::get<1>(Std::make_tuple(1, 2)) == 2);
static_assert(AlignUp(33, ONE_BLK_SIZE) == 64 && DivCeil(9, 4) == 3 && Ceil(9, 4) == 3 && CeilDivision(9, 4) == 3 && CeilAlign(3, 16) == 16);
static_assert(TOTAL_UB_SIZE == GetUBSizeInBytes() && GetDataBlockSizeInBytes() == 32 && FULL_MASK == ~0ull && F32_NAN == 0x7fc00000);
static_assert(Ops::Base::CeilDiv(7, 2) == 4 && Ops::Base::FloorAlign(7, 2) == 6 && Ops::Base::GetUbBlockSize() == 32 && SIXTEEN == 16);
static_assert(std::min(INT_MAX, 1) == min(1u, 2) && max(1.5f, 2) == 2 && abs(-3.5f) == 3.5f && Std::max(1, 2) == 2 && AscendCUtils::GetC0Count(2) == 16);
static_assert(MakeLayout(MakeShape(2, 3), MakeStride(3, 1))(MakeCoord(1, 2)) == 5 && defaultCumSumConfig.outputLastRow);
static_assert(half(2049) == 2048 && half(1e-7).bits == 2 && bfloat16_t(1.00390625f) == 1 && Cast(ToBfloat16(3.0f)) == ToFloat(half(3)));
static_assert(Std::is_same_v<decltype(half(1) * half(2) + 1), half> && Std::is_same_v<decltype(half(1) + 1.0f), float>);
static_assert(Std::is_same_v<decltype(min(half(1), 2.0f)), float> && max(half(1), 2) == 2 && min(half(1), half(2)) == 1);
constexpr uint8_t one[] = {0, 0, 128, 63};
static_assert(convert_from_bytes<float>(one) == 1 && DataCopyParams{1, 2, 3, 4}.dstStride == 4 && GatherMaskParams().repeatTimes == 0);
constexpr TQueConfig queueConfig{.bufferNumber = 1};

__BLOCK_LOCAL__ __inline__ int visits;

class OwnPool {
    EXTERN_IMPL_BUFPOOL(OwnPool, TPosition::VECCALC, 4);
    template <class Q> void InitBuffer(Q& queue, uint8_t count, uint32_t bytes)
    {
        queue.InitStartBufHandle(GetBufHandle(GetCurBufSize()), count, bytes);
        for (uint8_t i = 0; i < count; ++i) {
            queue.InitBufHandle(this, i, GetBufHandle(GetCurBufSize()), GetCurAddr(), bytes);
            SetCurAddr(GetCurAddr() + bytes), SetCurBufSize(GetCurBufSize() + 1);
        }
    }
};

template <void (*instruction)(const LocalTensor<float>&, const LocalTensor<float>&, const LocalTensor<float>&, const int32_t&)>
__aicore__ inline void Twice(const LocalTensor<float>& t) { instruction(t, t, t, 8); }

__aicore__ inline void Tensors(GM_ADDR x)
{
    LocalMemAllocator<Hardware::UB> allocator;
    LocalTensor<float> a = allocator.Alloc<float, 64>(), b = allocator.Alloc<float>(64), c = allocator.Alloc<TPosition::VECIN, float, 64>(), d;
    LocalTensor<uint8_t> bits = allocator.Alloc<TPosition::VECOUT, uint8_t>(32);
    ASSERT(allocator.GetCurAddr() == 800 && b[8].GetPhyAddr(1) == 292 && b[8].GetSize() == 56 && c.GetPosition() == int(TPosition::VECIN));
    Duplicate<float>(a, 6, 64), Duplicate(b, 2.0f, 64);
    Twice<Add<float>>(a);
    c = a - b;
    bits = a > b;
    ASSERT(c.GetValue(0) == 10 && c(63) == 4 && bits.GetValue(0) == 255 && c.ReinterpretCast<half>().GetSize() == 128);
    d = c, d.SetSize(8), d(1) = 7, d.SetValue(2, 8);
    ASSERT(c.GetLength() == 256 && d.GetLength() == 32 && c.GetValue(1) + c(2) == 15);
    d.SetBufferLen(64), d.SetAddrWithOffset(b, 8), d.SetSize(4), d.Print(1), d.Print();
    const uint32_t dims[] = {2, 4};
    d.SetShapeInfo(ShapeInfo(2, dims, DataFormat::ND));
    ASSERT(GetShapeSize(d.GetShapeInfo()) == 8 && d.GetPhyAddr() == 288 && ((__ubuf__ float*)d.GetPhyAddr())[3] == 2);
    ASSERT(*reinterpret_cast<__ubuf__ float*>(c.GetPhyAddr(2)) == 8 && sqrt(a.GetValue(9) - 2) == 2);

    GlobalTensor<float> gm;
    gm.SetGlobalBuffer((__gm__ float*)x, 64), gm.SetL2CacheHint<CacheRwMode::READ>(CacheMode::CACHE_MODE_DISABLE);
    gm.SetValue(0, 1), gm[1](0) = 2, *gm.GetPhyAddr(2) = 3, gm(2) += 1;
    struct Pair { float first, second; }* pairs = (__gm__ Pair*)x;
    pairs[2] = pairs[0];
    ASSERT(gm.GetValue(2) == 4 && gm(4) == 1 && gm.GetValue(5) == 2 && gm[4].GetSize() == 60 && get_para_base() && *(uint8_t**)get_para_base() == x);
    DataCacheCleanAndInvalid<float, CacheLine::ENTIRE_DATA_CACHE>(gm);

    float extreme, index;
    uint64_t kept;
    CreateVecIndex(a, 1.0f, 64), ReduceSum(c, a, b, 64);
    ASSERT(GetAccVal<float>() == 2080 && (GetScalarBitcodeValue<uint32_t, float>(GetAccVal()) == 2080));
    WholeReduceMax(c, a, 64, 1, 1, 1, 8), GetReduceMaxMinCount(extreme, index);
    ASSERT(extreme == 64 && (GetScalarBitcodeValue<float, uint32_t>(index) == 63));
    GatherMask(c, a, 2, false, 0, {1, 1, 8, 0}, kept);
    ASSERT(kept == 32 && c(1) == 4 && AscendCUtils::GetRsvdCnt() == 32 && (ScalarCast<float, int32_t, RoundMode::CAST_CEIL>(1.5f) == 2));
    AscendCUtils::SetOverflow(1), SetMaskCount(), AscendCUtils::SetMask<float>(0, 8);
    Muls<float, false>(a, a, 2, MASK_PLACEHOLDER, 1, {});
    SetMaskNorm(), AscendCUtils::SetMask<float>(8), AscendCUtils::ResetMask(), Barrier();
    ASSERT(a(7) == 16 && a(8) == 9);
}

__aicore__ inline void Queues()
{
    TPipe pipe;
    TQue<QuePosition::VECIN, 2, &queueConfig> in;
    TQue<TPosition::VECOUT, 0> inPlace;
    TQueBind<TPosition::VECIN, TPosition::VECOUT, 1> bound, placed;
    TBuf<> buffer, pooled;
    TBufPool<TPosition::VECCALC> pool, sharing, inner;
    OwnPool own;
    ASSERT(GetTPipePtr() == &pipe && pipe.InitBuffer(in, 2, 64) && pipe.InitBuffer(inPlace, 1, 64) && pipe.InitBuffer(buffer, 256));
    pipe.InitBuffer(bound, 1, 64), pipe.InitBufPool(pool, 256), pipe.InitBufPool(sharing, 256, pool), pipe.InitBufPool(own, 128);
    pool.InitBuffer(pooled, 64), pool.InitBufPool(inner, 64), own.InitBuffer(placed, 2, 64);
    ASSERT(pooled.Get<half>().GetPhyAddr() == 512 && buffer.Get<half>(4).GetSize() == 4 && buffer.GetWithOffset<half>(4, 32).GetPhyAddr() == 224);
    LocalTensor<half> t = in.AllocTensor<half>(), u = placed.AllocTensor<half>(), rest;
    t.SetUserTag(5), in.EnQue(t);
    ASSERT(u.GetPhyAddr() == 768 && in.HasTensorInQue() && in.VacantInQue() && in.HasIdleBuffer() && in.GetTensorCountInQue() == 1);
    ASSERT(in.DeQue().GetUserTag() == 5 && (PopStackBuffer<half, TPosition::LCM>(rest)) && rest.GetPhyAddr() == 896);
    in.FreeTensor(t), in.FreeAllEvent(), placed.FreeTensor(u);
    inPlace.AllocTensor(t), inPlace.EnQue(t), inPlace.DeQue(t), inPlace.FreeTensor(t);
    bound.EnQue<TPosition::GM, TPosition::VECIN, half>(bound.AllocTensor<half>());
    bound.FreeTensor(bound.DeQue<TPosition::GM, TPosition::VECIN, half>());
    const TEventID id = pipe.AllocEventID<HardEvent::V_S>();
    ASSERT(pipe.FetchEventID(HardEvent::V_S) == id + 1 && pipe.FetchEventID<HardEvent::S_V>() == EVENT_ID0);
    TQueSync<PIPE_V, PIPE_S> sync;
    sync.SetFlag(id), sync.WaitFlag(id), pipe.ReleaseEventID<HardEvent::V_S>(id);
    pool.Reset(), own.Reset(), pipe.Reset(), pipe.Destroy(), pipe.Init();
}

__aicore__ inline void Pointers(__gm__ float* x, GM_ADDR list)
{
    asc_init();
    __ubuf__ float a[8], b[2][8];
    for (int i = 0; i < 8; ++i) a[i] = i;
    asc_sync(), asc_add(b[1], a, a, 8), asc_sync(), asc_copy_ub2gm_sync(x, b[1], 32);
    ASSERT(b[1][3] == 6 && x[7] == 14 && block_idx == asc_get_block_idx() && block_num == 1);

    ListTensorDesc tensors(list);
    TensorDesc<float> desc;
    uint64_t shape[8];
    desc.SetShapeAddr(shape), tensors.GetDesc(desc, 1);
    ASSERT(tensors.GetSize() == 2 && desc.GetDim() == 2 && desc.GetShape(1) == 3 && desc.GetIndex() == 1 && desc.GetDataObj().GetSize() == 6);
    ASSERT(desc.GetDataPtr()[5] == 5 && tensors.GetDataPtr<float>(0)[0] == 1);
}

__aicore__ inline half Same(half value) { return value; }

// Halves go between the simulator's memory and a call's arguments or its result.
__aicore__ inline void Halves(__gm__ half* x)
{
    GlobalTensor<half> gm;
    LocalTensor<half> local(TPosition::VECCALC, 0, 16);
    const __gm__ half* constant = x;
    gm.SetGlobalBuffer(x), gm.SetValue(0, 1), gm.SetValue(1, 2), gm.SetValue(2, 3);
    x[3] = Same(x[0]), x[4] = constant[1] + 2;
    Duplicate(local, constant[2], 16);
    local(0) = local(1) * 2;
    union { half number; uint16_t bits; } pun;
    pun.number = gm.GetValue(3);
    ASSERT(pun.bits == 0x3C00 && gm.GetValue(4) == 4 && local.GetValue(0) == 6 && convert_from_bytes<half>(one + 2) == 1.875f);
}

__aicore__ inline void Tilings(GM_ADDR tiling)
{
    GET_TILING_DATA(t, tiling);
    GET_TILING_DATA_MEMBER(Tiling, inner, inner, tiling);
    GET_TILING_DATA_PTR_WITH_STRUCT(Tiling, pointer, tiling);
    COPY_TILING_WITH_STRUCT(Inner, &((__tiling_data_ptr__ Tiling*)tiling)->inner, copy);
    ASSERT(t.flag == 1 && pointer->total == -(1ll << 40) && inner.steps[1] == 2 && !inner.steps[2] && copy->scale == 0.5f && t.softmax.srcK == 9);
    ASSERT(((__gm__ Tiling*)tiling)->total == t.total);
}

// Blocks 1 and 2 each hand a number to block 0, twice.
__aicore__ inline void Rounds(GM_ADDR x, GM_ADDR space, bool allArrive)
{
    GlobalTensor<float> gm;
    gm.SetGlobalBuffer((__gm__ float*)x);
    LocalTensor<float> local(TPosition::VECCALC, 0, 16);
    GroupBarrier<PipeMode::MTE3_MODE> barrier(space, 2, 1);
    ASSERT(barrier.GetWorkspaceLen() == 1024);
    for (int round = 0; round < 2; ++round) {
        if (block_idx == 0) {
            barrier.Wait(0);  // @waiting
            DataCopy(local, gm[16 * round], 16), PipeBarrier<PIPE_ALL>();
            ASSERT(local(0) == round + 1 && local(8) == round + 2);
        } else if (allArrive || block_idx == 1) {
            Duplicate(local, float(round + block_idx), 8), PipeBarrier<PIPE_ALL>();
            DataCopy(gm[16 * round + 8 * (block_idx - 1)], local, 8), barrier.Arrive(block_idx - 1);
        }
    }
}

extern "C" __global__ __aicore__ void sin(GM_ADDR x, GM_ADDR list, __kfc_workspace__ GM_ADDR space, GM_ADDR tiling)
{
    KERNEL_TASK_TYPE_DEFAULT(KERNEL_TYPE_AIV_ONLY);
    KERNEL_TASK_TYPE(7, KERNEL_TYPE_MIX_AIV_1_0);
    REGISTER_TILING_DEFAULT(Tiling);
    if ASCEND_IS_AIC { return; }
    if constexpr (TILING_KEY_IS(1)) {
        Tensors(x);
    } else if (TILING_KEY_IS(2)) {
        Queues();
    } else if (TILING_KEY_IS(3)) {
        Pointers((__gm__ float*)x, list);
    } else if (TILING_KEY_IS(4)) {
        Tilings(tiling);
    } else if (TILING_KEY_IS(5)) {
        GET_TILING_DATA_WITH_STRUCT(Narrow, narrow, tiling);
        PRELOAD(2);
        ASCENDC_ASSERT(likely(narrow.total == -3), { KERNEL_LOG(KERNEL_ERROR, "%d", narrow.total); });
        ascendc_assert(GetSysWorkSpacePtr() == space && GetUserWorkspace(space) == space + (16 << 20), "at %p", space);
    } else if (TILING_KEY_IS(6)) {
        Halves((__gm__ half*)x);
    } else if (TILING_KEY_IS(7)) {
        ++visits, SyncAll();
        printf("block "), AscendC::printf("%d: %d ", GetBlockIdx(), visits), PRINTF("%.1f %s\n", half(1.5), "ok");
        GlobalTensor<int32_t> flags;
        LocalTensor<int32_t> local(TPosition::VECCALC, 0, 64);
        flags.SetGlobalBuffer((__gm__ int32_t*)x);
        if (block_idx == 0) IBSet(flags, local, 0, 0);
        if (block_idx == 1) IBWait(flags, local, 0, 0);
        SyncAll(), InitDetermineComputeWorkspace(flags[32], local), WaitPreBlock(flags[32], local), NotifyNextBlock(flags[32], local);
    } else if (TILING_KEY_IS(8) || TILING_KEY_IS(9)) {
        Rounds(x, space, TILING_KEY_IS(8));
    } else if (TILING_KEY_IS(11)) {
        ((__gm__ int32_t*)x)[0] = GetBlockIdx();  // @race
    } else if (TILING_KEY_IS(12)) {
        ((__gm__ int32_t*)x)[1000] = 1;  // @overrun
    } else if (TILING_KEY_IS(13)) {
        visits = 1 + GetBlockNum() / visits;  // @divide
    } else if (TILING_KEY_IS(14)) {
        ((void (*)(volatile int*))[](volatile int* p) { *p = 1; })(nullptr);  // @null
    } else if (TILING_KEY_IS(15)) {
        for (volatile int forever = GetBlockNum(); forever;) {}
    } else if (TILING_KEY_IS(16)) {
        Trap();  // @trap
    } else if (TILING_KEY_IS(17)) {
        exit(GetBlockIdx());  // @exit
    } else if (TILING_KEY_IS(18)) {
        struct Deep { static int Down(int n) { return Down(n + 1) + 1; } };  // @deep
        Deep::Down(0);
    } else if (TILING_KEY_IS(19)) {
        __ubuf__ float small[8], next[8];
        small[GetBlockNum() + 7] = 0;  // @past
    } else if (TILING_KEY_IS(20)) {
        LocalTensor<float> t(TPosition::VECCALC, 0, 8);
        Duplicate(t, 1.0f, 8);
        visits = *(__ubuf__ float*)t.GetPhyAddr();  // @early
    }
}
