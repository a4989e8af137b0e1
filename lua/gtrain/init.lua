local core = require "gtrain.core"

---Training on a sparse graph of scalar nodes.
---@class gtrain
local gt = {}

---The release, as "major.minor.patch".
---@type string
gt.version = core.version

---Fixes all randomness, `math.random` included. The seed is 0 at the start.
---@param seed integer
function gt.seed(seed)
  core.seed(seed)
  math.randomseed(seed)
end

---Seconds on a steady clock, for timing.
---@return number
function gt.clock() return core.clock() end

---The names of the usable devices, such as "cpu" and "cuda:0".
---@return string[]
function gt.devices() return core.devices() end

---Gets or sets the default device. Naming a missing one raises and says why.
---@param name? string
---@return string name
function gt.device(name) return core.device(name) end

---@class gtrain.DeviceInfo
---@field name string
---@field description string The maker's name for it.
---@field memory integer In bytes.
---@field kernels_built integer Kernel modules compiled or read from the cache so far.

---Describes a device, or the default one.
---@param name? string
---@return gtrain.DeviceInfo
function gt.device_info(name) return core.device_info(name) end

return gt
