"""The AscendCL runtime and the queries about the chip."""

import numpy as np
import pytest
from sample_operators import scale_sum_kernel

import pyasc
from pyasc import CoreMemType, acl


def test_a_second_init_is_100002():
    acl.init()
    with pytest.raises(acl.AclError) as caught:
        acl.init()
    acl.finalize()
    assert caught.value.status == 100002


def test_malloc_is_aligned_padded_and_freed_once():
    memory = acl.malloc(66, dtype=np.float16)
    assert (memory.shape, memory.ctypes.data % 64) == ((33,), 0)
    assert memory.base.ctypes.data + memory.base.nbytes - memory.ctypes.data >= 96 + 32
    acl.free(memory.view(np.uint8))
    with pytest.raises(acl.AclError, match="already freed"):
        acl.free(memory)


def test_copies_fills_and_launches_keep_stream_order():
    x, y = acl.GmAlloc(400, np.float32), acl.GmAlloc(400, np.float32)
    host, result, split = np.arange(100, dtype=np.float32), np.ones(100, np.float32), pyasc.tiling.even(100, x.dtype)
    first, second, start, end = acl.create_stream(), acl.create_stream(), acl.create_event(), acl.create_event()
    acl.record_event(start, first)
    acl.memcpy_async(x, 400, host, 400, acl.MemcpyKind.HOST_TO_DEVICE, first)
    acl.memset_async(x[50:], 200, 0, 200, first)
    scale_sum_kernel[1, None, first]((x,), y, 100, split, 2.0)
    acl.record_event(end, first)
    acl.stream_wait_event(second, end)
    acl.memcpy_async(result, 400, y, 396, 2, second)
    acl.synchronize_stream(second)
    assert result.tolist() == [*range(0, 100, 2), *[0] * 49, 1]
    assert acl.event_elapsed_time(start, end) == start.elapsed_time(end) > 0
    acl.ICPU_RUN_KF(scale_sum_kernel, 1, (y,), x, 100, split, scale=3.0)
    assert x[1] == 6


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda a: acl.malloc(0), "positive"),
        (lambda a: acl.malloc(3, dtype=np.int16), "cannot be divided"),
        (lambda a: acl.set_device(1), "no device 1"),
        (lambda a: acl.free(a), "not the start"),
        (lambda a: acl.memcpy(a, 4, b"12345678", 8), "exceeds"),
        (lambda a: acl.memcpy(a, 99, bytes(99), 9), "dst has 8"),
        (lambda a: acl.memcpy(a, 8, b"1", 8), "src has 1"),
        (lambda a: acl.memcpy(bytes(8), 8, a, 8), "read-only"),
        (lambda a: acl.memcpy(a, 8, a, 8, 9), "MemcpyKind"),
        (lambda a: acl.memset(a[::2], 4, 1, 4), "contiguous"),
        (lambda a: acl.memset(a, 8, 1, -1), "count is -1"),
        (lambda a: acl.memset_async(a, 8, 1, 8, 0), "a stream"),
    ],
)
def test_bad_arguments_change_nothing(call, message):
    array = np.zeros(8, np.uint8)
    with pytest.raises(acl.AclError, match=message) as caught:
        call(array)
    assert caught.value.status == 100000 and not array.any()


def test_platform_queries():
    chip = pyasc.PlatformAscendCManager.get_instance()
    assert (chip.get_core_num(), chip.get_core_num_aic(), chip.get_core_num_vector()) == (48, 24, 0)
    assert [chip.get_core_mem_size(kind) for kind in (0, 2, 3, 5, 7, 8)] == [65536, 131072, 524032, 196352, 2048, 1024]
    chip.reserve_local_memory(pyasc.ReservedSize.RESERVED_SIZE_32K)
    chip.reserve_local_memory(pyasc.ReservedSize.RESERVED_SIZE_8K)
    assert chip.get_core_mem_size(CoreMemType.UB) == 196352 - 8192
    assert [*map(chip.calc_tsch_num_blocks, [7, 7, 9, 9], [0, 4, 4, 4], [4, 8, 8, 4])] == [7, 4, 0, 9]
    with pytest.raises(ValueError, match="HBM is not supported"):
        chip.get_core_mem_size(CoreMemType.HBM)
    a3 = pyasc.PlatformAscendCManager.get_instance("Ascend910_9362")
    assert (a3.get_core_num_aiv(), a3.get_soc_version().name, a3.get_cur_npu_arch()) == (40, "ASCEND910B", 2201)
