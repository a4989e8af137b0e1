---@meta gtrain.kernel
-- The kernel userdata, which src/bind provides.
-- luacheck: no unused args

---@class gtrain.KernelOptions
---@field source string CUDA C for a CUDA device, OpenCL C 1.2 for an OpenCL one.
---@field name string The kernel function in it.
---@field device? string The default device unless given.

---A compiled kernel. `kernel(work_items, ...)` runs exactly that many work items, with one argument for each parameter:
---a tensor on the kernel's device for a pointer, and a number for an `int` or a `float`.
---
---`float *` takes float32, `double *` float64, `int *` and `unsigned *` int32, and any other pointer any dtype. A row
---of a tensor works too. Launches are one-dimensional and asynchronous, and reading a tensor waits for them. The block
---size is OpenCL's `reqd_work_group_size`, or else the largest divisor of the work items up to 256, so round the count
---up to a multiple of 256 and test the index. CUDA source has math functions but no standard headers.
---
---OpenCL hides what a `typedef` means, so such a parameter gets a Lua integer as `int` and a float as `float`. It
---passes any row but the first as a copy that is written back, so do not pass a row together with its whole tensor.
---@class gtrain.kernel
---@overload fun(work_items: integer, ...: gtrain.tensor|number)
local kernel = {}

---Frees the kernel; calling it afterwards raises. A `<close>` variable does this too.
function kernel:close() end

return kernel
