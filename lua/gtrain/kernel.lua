---@meta gtrain.kernel
-- The kernel userdata, which src/bind provides.
-- luacheck: no unused args

---@class gtrain.KernelOptions
---@field source string CUDA C for a CUDA device, OpenCL C 1.2 for an OpenCL one.
---@field name string The kernel function in it.
---@field device? string The default device unless given.

---A compiled kernel. `kernel(work_items, ...)` runs exactly that many work items, with one argument for each parameter:
---a tensor on the kernel's device for a pointer, and a number for an `int` or a `float`.
---@class gtrain.kernel
---@overload fun(work_items: integer, ...: gtrain.tensor|number)
local kernel = {}

---Frees the kernel; calling it afterwards raises. A `<close>` variable does this too.
function kernel:close() end

return kernel
