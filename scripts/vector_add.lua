-- Compiles a kernel from source, adds two random vectors with it, and compares the result with the CPU's.
local gt = require "gtrain"

assert(#arg == 0, "usage: gtrain [--device NAME] scripts/vector_add.lua")

local sources = {
  cuda = [[
    extern "C" __global__ void sum(const float *a, const float *b, float *out, int count) {
      int i = blockIdx.x * blockDim.x + threadIdx.x;
      if (i < count) out[i] = a[i] + b[i];
    }]],
  opencl = [[
    __kernel void sum(__global const float *a, __global const float *b, __global float *out, int count) {
      int i = get_global_id(0);
      if (i < count) out[i] = a[i] + b[i];
    }]],
}

-- The CPU compiles no kernels. Where it is the default, an OpenCL driver for the processor may still be there.
local device = gt.device()
if device == "cpu" then device = gt.devices()[2] end
assert(device, "this needs a CUDA or OpenCL device; gtrain --devices says why there is none")

local count = 50000
local a, b = gt.rand(count), gt.rand(count)
local out = gt.zeros(count, { device = device })
local sum = gt.kernel { source = sources[device:match "^%a+"], name = "sum", device = device }
sum(count, a:to(device), b:to(device), out, count)

local result, expected = out:to "cpu", a + b
print(("L2 norm of the difference on %s: %g"):format(device, (result - expected):norm()))
assert(result:allclose(expected), "the device's sum differs from the CPU's")
