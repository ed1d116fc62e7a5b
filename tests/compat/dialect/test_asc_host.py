"""Modules, names, options, arguments and the "npu" device."""

import importlib
import pickle
import re

import numpy as np
import pytest
import torch
from asc_helpers import load, put, store

import asc
import asc.lib.runtime as rt
import pyasc
from asc.codegen.errors import CodegenError
from asc.runtime import config
from support import only_refuses

NAMES = """
CodegenOptions CompileOptions LaunchOptions ConstExpr DataType LocalTensorAuto range static_range number array property
ceildiv static_assert DEFAULT_C0_SIZE ONE_BLK_SIZE TOTAL_{L1,L0C}_SIZE adv basic core fwk void
{,u}int{8,16,32,64} int_ float{16,32,64,_} half double
GlobalAddress {Global,Local}Tensor LocalMemAllocator ShapeInfo get_shape_size
{,List}TensorDesc T{Pipe,Que,QueBind,Buf,BufPool} get_tpipe_ptr data_copy{,_pad} copy set_pad_value set_aipp_functions
{set,wait}_flag pipe_barrier data_sync_barrier sync_all ib_{set,wait} cross_core_{set,wait}_flag wait_pre_block
notify_next_block set_atomic_{add,max,min,none,type} {set,get}_store_atomic_config set_mask_{count,norm} set_vector_mask
reset_mask init_soc_state {set,get}_sys_workspace {get,set}_hccl_context data_cache_{clean_and_invalid,preload}
icache_preload get_icache_preload_status get_{block,sub_block}_{idx,num} get_task_ratio get_arch_version
get_data_block_size_in_bytes get_program_counter get_system_cycle ascend_is_{aic,aiv} scalar_cast
scalar_count_leading_zero scalar_get_{count_of,sff}_value count_bits_cnt_same_as_sign_bit printf dump_tensor
dump_acc_chk_point print_time_stamp metrics_prof_{start,stop} trap add sub mul div max min bitwise_{and,or,not}
{add,sub}_relu{,_cast} add_deq_relu fused_mul_add{,_relu} mul_add_dst mul_cast bilinear_interpolation {add,mul,max,min}s
leaky_relu shift_{left,right} axpy abs exp ln reciprocal relu {r,}sqrt cast{,_deq} set_deq_scale compare{,_scalar}
select {get,set}_cmp_mask duplicate brcb gather{,b,_mask} get_gather_mask_remain_count transpose trans_data_to_5hd
{,block_,whole_}reduce_{sum,max,min} {pair,repeat}_reduce_sum sort{,32} mrg_sort get_mrg_sort_result
get_sort_{len,offset} Nd2NzParams MrgSortSrcList VdeqInfo TPosition HardEvent PipeID Hardware RoundMode CMPMODE SelMode
{,Gather}MaskMode ReduceOrder TransposeType {Data,Cube,AippInput}Format Cache{Mode,RwMode,Line} DcciDst MemDsbT
Atomic{Dtype,Op} {Block,Layout,Batch,Iterate,MatmulConfig}Mode DeqScale pad_t QuantModes CO2Layout IterateOrder
ScheduleType"""
PARAMETERS = """
{Binary,Unary,Brcb,Copy,Gather}RepeatParams DataCopy{,Ext,Pad,PadExt,Enhanced,CO12Dst}Params Nz2NdParamsFull SliceInfo
GatherMaskParams TransDataTo5HDParams TransposeParamsExt MrgSort4Info CheckLocalMemoryIAParam InitConstValueParams
MmadParams Fixpipe{Config,ParamsV220} LoadData{2D,2dTranspose}Params{,V2} LoadData3DParams{V1,V2,V2Pro}
LoadDataRepeatParam LoadImageToLocalParams
Aipp{,Padding,Swap,SingleLine,DataTypeConv,ChannelPadding,ColorSpaceConv}Params"""
REFUSED = """
inline
load_image_to_local check_local_memory_ia scatter rp_sort16 mrg_sort4 proposal_{concat,extract} load_data_with_sparse
mmad_with_sparse"""
CUBE = """
load_data{,_with_transpose} set_load_data_{boundary,padding_value,repeat} init_const_value mmad fixpipe
set_fix_pipe_pre_quant_flag set_hf32_{,trans_}mode set_mm_layout_transform"""
ADVANCED = """
{,a}{cos,sin,tan}{,h} axpy ceil digamma erf{,c} exp floor frac lgamma log power round sign trunc xor concat extract
softmax rmsnorm quant QuantConfig {Softmax,RmsNorm,TCube}Tiling Matmul{,Type,Config,ApiStaticTiling}
Matmul{Batch,Func,Quant,Shape}Params register_matmul get_matmul_api_tiling
get_{basic,special_basic,normal,mdl,special_mdl,mm,ib_share_norm}_config"""


def expanded(text):
    names = []
    for word in text.split():
        match = re.search(r"\{(.*?)\}", word)
        names += (
            [name for part in match[1].split(",") for name in expanded(word.replace(match[0], part, 1))]
            if match
            else [word]
        )
    return names


@pytest.mark.parametrize(
    ("module", "names"),
    [
        ("asc", f"jit {NAMES} {PARAMETERS} {CUBE}"),
        ("asc.language", NAMES.split("LaunchOptions")[1]),
        ("asc.adv", ADVANCED),
        ("asc.language.adv", ADVANCED),
        (
            "asc.lib.runtime",
            "{current,create,destroy}_stream synchronize {set,current}_device device_count "
            "is_{available,model} use_{model,npu} get_soc_version current_platform",
        ),
        (
            "asc.lib.host",
            "get_ascendc_platform PlatformAscendC{,Manager} {MatmulApi,MultiCoreMatmul,BatchMatmul}Tiling "
            "MatmulConfigParams TPosition CubeFormat MatrixTraverse {Data,MatrixMad,Dequant,Schedule}Type",
        ),
    ],
    ids=lambda text: text[:16],
)
def test_every_name_is_there_and_does_more_than_refuse(module, names):
    module = importlib.import_module(module)
    assert [name for name in expanded(names) if not hasattr(module, name) or name not in module.__all__] == []
    assert [name for name in expanded(names) if only_refuses(getattr(module, name))] == []


def test_names_stay_on_their_own_side():
    assert not any(hasattr(asc, name) for name in ("Add", "DataCopy", "t_que", "sinh"))
    assert not hasattr(asc.language, "jit") and not hasattr(pyasc.TQue, "enque")
    with pytest.raises(ModuleNotFoundError):
        importlib.import_module("asc.nothing")

    @pyasc.kernel
    def native():
        pyasc.TPipe().init_buffer()

    with pytest.raises(pyasc.CompileError, match="did you mean 'InitBuffer'"):
        native[1]()


@pytest.mark.parametrize("name", expanded(REFUSED))
def test_what_cannot_be_honoured_says_so(name):
    @asc.jit
    def kernel():
        getattr(asc, name)(0)

    assert name in asc.__all__ and name in asc.language.__all__
    with pytest.raises(CodegenError, match="not supported"):
        kernel[1]()


def test_every_parameter_class_can_be_constructed():
    @asc.jit
    def kernel():
        for parameters in every_class:
            assert isinstance(parameters(), parameters)

    every_class = [getattr(asc, name) for name in expanded(PARAMETERS)]
    kernel[1]()


def test_dtypes():
    assert asc.DataType("float16") is asc.half and asc.half != asc.float_ and pickle.loads(pickle.dumps(asc.half))
    assert (str(asc.int_), asc.double.name, asc.uint16.bitwidth, asc.int64.sizeof()) == ("int32", "float64", 16, 8)
    assert [
        [dtype.is_int(), dtype.is_float(), dtype.is_signed(), dtype.is_unsigned(), dtype.is_numeric(), dtype.is_void()]
        for dtype in (asc.int8, asc.uint8, asc.half, asc.void)
    ] == [[1, 0, 1, 0, 1, 0], [1, 0, 0, 1, 1, 0], [0, 1, 0, 0, 1, 0], [0, 0, 0, 0, 0, 1]]
    with pytest.raises(ValueError, match="no dtype"):
        asc.DataType("int33")


def test_platforms():
    assert list(config.Backend.__members__) == ["Model", "NPU"] and len(config.Platform) == 12
    config.set_platform("NPU", config.Platform("Ascend910B4-1"), device_id=0)
    assert (rt.get_soc_version(), rt.current_platform(), rt.is_model()) == (
        config.Platform.Ascend910B4_1,
        "Ascend910B4-1",
        False,
    )
    assert asc.lib.host.get_ascendc_platform().get_core_num_aiv() == 40
    config.set_platform(config.Backend.Model)
    assert rt.is_model() and rt.current_platform() == "Ascend910B1"
    with pytest.raises(ValueError, match="GPU"):
        config.set_platform("GPU")


@asc.jit(debug=True, opt_level=2)
def scaled(x, z, scale=2.0, count: asc.ConstExpr[int] = 16):
    tensor = load(x, count)
    asc.muls(tensor, tensor, scale, count)
    store(z, tensor, count)


def test_launches_are_synchronous_and_take_options():
    x, z = np.arange(16, dtype=np.float32), np.zeros(16, np.float32)
    launches = [
        scaled[1],
        scaled[np.int64(1), None],
        scaled[1, rt.create_stream()],
        scaled[1, pyasc.Stream()],
        pickle.loads(pickle.dumps(scaled))[1],
    ]
    for scale, launch in enumerate(launches * 2):
        assert launch(x, z=z, scale=float(scale)) is None and (z == x * scale).all()
    scaled[1](x, z, always_compile=True, count=asc.ConstExpr(8))
    assert z.tolist() == [*x[:8] * 2, *x[8:] * 9]


def test_strided_and_tracked_arrays_are_copied_in_and_out():
    x, z = np.arange(32, dtype=np.float32), np.zeros(32, np.float32)
    scaled[1](x[::2], z[1::2])
    assert (z[1::2] == 2 * x[::2]).all() and not z[::2].any()
    x, z = torch.rand(4, 4, requires_grad=True), torch.zeros(4, 4)
    scaled[1](x, z.T)
    assert z.equal(2 * x.T)


def test_bad_launches():
    x = np.zeros(16, np.float32)
    for blocks in (0, -1, 1.5):
        with pytest.raises(ValueError, match="core_num"):
            scaled[blocks, None](x, x)
    for args in ((x,), (x, None), (x, "z"), (x, [1.0]), (x, {}), (x, x, 1.0, 16.0)):
        with pytest.raises(TypeError, match="argument"):
            scaled[1](*args)
    with pytest.raises(RuntimeError, match="no option 'fast'"):
        asc.jit(fast=True)
    for function in (lambda stream: 0, lambda core_num: 0, lambda debug: 0):
        with pytest.raises(RuntimeError, match="named like an option"):
            asc.jit(function)


def test_constants_of_any_kind():
    @asc.jit
    def kernel(out, mode: asc.ConstExpr[asc.RoundMode], sizes: asc.ConstExpr, nothing: asc.ConstExpr):
        put(out, (mode, sizes[1], nothing is None))

    out = np.zeros(3, np.int32)
    kernel[1](out, asc.RoundMode.CAST_CEIL, [4, 5], None)
    assert out.tolist() == [3, 5, 1]


def test_the_npu_device_is_the_cpu():
    import torch_npu

    assert torch_npu.npu.is_available() and torch.npu.device_count() == 1
    torch.npu.set_device("npu:0")
    x = torch.rand(16, dtype=torch.float32, device="npu")
    for z in (
        torch.zeros_like(x),
        torch.zeros(16).npu(),
        torch.empty(16).to("npu:0"),
        x.new_ones(16, device="npu"),
        torch.randint(0, 9, (16,), device=torch.device("npu", 0)).to(device="npu", dtype=torch.float32),
    ):
        scaled[1, torch.npu.current_stream()](x.npu(), z)
        torch.npu.synchronize()
        assert torch.allclose(z.cpu(), 2 * x)
    on_host = torch.ones(16)
    moved = on_host.npu()
    before = moved.cpu()
    scaled[1](moved, moved.npu())
    assert (on_host.sum(), before.sum(), moved.sum()) == (16, 16, 32)
    assert torch.nn.Linear(2, 2).npu()(torch.ones(2, device="npu")).shape == (2,)
