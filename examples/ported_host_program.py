"""An AscendCL host program, call for call: allocate, copy in, make a two-phase operator call, and copy out."""

import numpy as np

import pyasc
from pyasc import acl

acl.init()
acl.set_device(0)
stream = acl.create_stream()

x, y = np.arange(8 * 1023, dtype=np.float32), np.ones(8 * 1023, np.float32)
x_device, y_device, z_device = (acl.malloc(x.nbytes, dtype=x.dtype) for _ in range(3))
acl.memcpy(x_device, x.nbytes, x, x.nbytes, acl.MemcpyKind.HOST_TO_DEVICE)
acl.memcpy(y_device, y.nbytes, y, y.nbytes, acl.MemcpyKind.HOST_TO_DEVICE)

size, executor = pyasc.ops.add.get_workspace_size(x_device, y_device, z_device)
executor.run(acl.malloc(size) if size else None, stream)

z = np.empty_like(x)
acl.memcpy_async(z, z.nbytes, z_device, z.nbytes, acl.MemcpyKind.DEVICE_TO_HOST, stream)
acl.synchronize_stream(stream)

for memory in (x_device, y_device, z_device):
    acl.free(memory)
acl.destroy_stream(stream)
acl.reset_device(0)
acl.finalize()

np.testing.assert_array_equal(z, x + y)
print("z =", z)
