-- Compiles the static CUDA kernels, and those that a run with GTRAIN_KERNEL_DIR=FOLDER wrote. Needs NVRTC but no card.
-- usage: gtrain scripts/compile_kernels.lua FOLDER
local core = require "gtrain.core"
local lfs = require "lfs"

local ARCHITECTURES = { 75, 80, 90 }
local folder = arg[1] or error("usage: gtrain scripts/compile_kernels.lua FOLDER", 0)

local paths = {}
for name in lfs.dir(folder) do
  if name:find "%.cu$" then paths[#paths + 1] = folder .. "/" .. name end
end
table.sort(paths)
assert(#paths > 0, "there are no kernels in " .. folder)

for _, architecture in ipairs(ARCHITECTURES) do core.compile_cuda(nil, architecture) end

-- The modules share all that depends on the architecture, so they take turns. Only sm_90 has clusters.
for i, path in ipairs(paths) do
  local file <close> = assert(io.open(path))
  local text = file:read "a"
  local architecture = tonumber(text:match "#define GT_CLUSTER (%d+)" or 0) > 1 and 90 or ARCHITECTURES[i % 3 + 1]
  local compiled, problem = pcall(core.compile_cuda, text, architecture)
  if not compiled then error(("%s, for sm_%d: %s"):format(path, architecture, problem), 0) end
end
print(("compiled the static kernels and %d generated modules for sm_%s")
  :format(#paths, table.concat(ARCHITECTURES, ", sm_")))
