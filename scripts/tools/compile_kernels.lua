-- Compiles the static CUDA kernels, and up to 150 that a run with GTRAIN_KERNEL_DIR=FOLDER wrote. Needs no
-- card, but an NVRTC 12 for sm_61, and 12.8 or later for sm_120.
-- usage: gtrain scripts/tools/compile_kernels.lua FOLDER [PART PARTS]
-- With PART from 1 to PARTS, that many processes share the work.
local core = require "gtrain.core"
local lfs = require "lfs"

local ARCHITECTURES = { 61, 75, 80, 86, 90, 120 }
-- The optimiser takes two thirds of the time, so it sees the static kernels and one generated module in this many.
local OPTIMISED_EVERY = 7
-- The modules are variants of a few kernels. Their names are hashes, so the first ones are a fair sample.
local MOST_GENERATED = 150
local folder = arg[1] or error("usage: gtrain scripts/tools/compile_kernels.lua FOLDER [PART PARTS]", 0)
local part, parts = tonumber(arg[2] or 1), tonumber(arg[3] or 1)

local paths = {}
for name in lfs.dir(folder) do
  if name:find "%.cu$" then paths[#paths + 1] = folder .. "/" .. name end
end
table.sort(paths)
assert(#paths > 0, "there are no kernels in " .. folder)

-- A map's kernel is named by a hash of its formula, and most of them recur in many modules.
local seen = {}
local function without_repeats(text)
  local repeats = 0
  text = text:gsub("\nGT_KERNEL (gt_map_%x+_kernel)%b() %b{}", function(name)
    if not seen[name] then
      seen[name] = true
      return nil
    end
    repeats = repeats + 1
    return ""
  end)
  if repeats == 0 or text:find "\nGT_KERNEL " then return text end
end

local modules = {}
for _, architecture in ipairs(ARCHITECTURES) do
  local quickly = architecture == 75 or architecture == 80 -- the optimiser sees them for the cards on either side
  modules[#modules + 1] = { name = "the static kernels", architecture = architecture, quickly = quickly }
end
-- What gt.kernel adds to a script's source, with the kinds that it must find.
modules[#modules + 1] = { name = "kernels/cuda/describe.cu", architecture = ARCHITECTURES[1], text = [[
  __global__ void f(const float *__restrict__, unsigned *, const int, float, long, float4 *, double, double *) {}
  #define GT_USER_KERNEL f
  ]] .. io.lines("kernels/shared/parameter_kinds.h", "a")() .. io.lines("kernels/cuda/describe.cu", "a")() .. [[
  template <class... T> constexpr __device__ int digits(void (*)(T...)) {
    int all = 0, kinds[] = {gt_kind<T>::value...};
    for (int kind : kinds) all = 10 * all + kind;
    return all;
  }
  static_assert(digits((gt_user_signature *)0) == 45210678, "a kind is wrong");]] }
-- The generated modules share all that depends on the architecture, so they take turns. Clusters
-- start with sm_90, and bf16 with sm_80.
local last = #modules + MOST_GENERATED
for i, path in ipairs(paths) do
  if #modules == last then break end
  local file <close> = assert(io.open(path))
  local text = without_repeats(file:read "a")
  if text then
    local architecture = ARCHITECTURES[i % #ARCHITECTURES + 1]
    if tonumber(text:match "#define GT_CLUSTER (%d+)" or 0) > 1 then architecture = math.max(architecture, 90) end
    if text:find "kernels/cuda/mma.cu" then architecture = math.max(architecture, 80) end
    -- After one quick compile, NVRTC 12.9 takes eight times as long to optimise for sm_61.
    local quickly = i % OPTIMISED_EVERY > 0 or architecture == 61
    modules[#modules + 1] = { name = path, text = text, architecture = architecture, quickly = quickly }
  end
end

local count = 0
for i = part, #modules, parts do
  local module = modules[i]
  local compiled, problem = pcall(core.compile_cuda, module.text, module.architecture, module.quickly)
  if not compiled then error(("%s, for sm_%d: %s"):format(module.name, module.architecture, problem), 0) end
  count = count + 1
end
print(("compiled %d of %d modules for sm_%s"):format(count, #modules, table.concat(ARCHITECTURES, ", sm_")))
