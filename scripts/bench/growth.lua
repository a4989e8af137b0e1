-- How time and memory grow with a graph's size. Each shape is built at one and at ten times its usual size, each time
-- in a process of its own.
-- usage: gtrain scripts/bench/growth.lua [wide] [deep] [irregular] [layers] [unrolled]
package.path = arg[0]:gsub("[^/]*$", "?.lua;", 1) .. package.path
local gt = require "gtrain"
local shell = require "shell"

local SHAPES, SCALES, REPEATS = { "wide", "deep", "irregular", "layers", "unrolled" }, { 1, 10 }, 3
local STAGES = { "lower", "lift", "save", "read" }

local builders = {}

function builders.wide(scale)
  return gt.sequential {
    input_dim = 784, gt.DenseMat { units = 512 * scale, activation = "relu" }, gt.DenseMat { units = 10 },
  }
end

function builders.deep(scale)
  local g = gt.graph()
  local value = g:input(1)[1]
  for _ = 1, 100000 * scale do value = (value * g:param(1)):tanh() end
  return g:output(value)
end

-- Each neuron reads from 1 to 15 earlier ones, chosen at random.
function builders.irregular(scale)
  local g = gt.graph()
  local neurons = g:input(100)
  for _ = 1, 10000 * scale do
    local weights, sources = {}, {}
    for i = 1, math.random(15) do weights[i], sources[i] = g:param(0.1), neurons[math.random(#neurons)] end
    local sum = gt.dot(weights, sources)
    neurons[#neurons + 1] = math.random(2) == 1 and sum:tanh() or sum:relu()
  end
  return g:output(gt.sum(neurons))
end

function builders.layers(scale)
  local stack = { input_dim = 16 }
  for i = 1, 500 * scale do stack[i] = gt.DenseMat { units = 16, activation = "tanh" } end
  return gt.sequential(stack)
end

function builders.unrolled(scale)
  local stack, layer = { input_dim = 16 }, gt.DenseMat { units = 16, activation = "tanh" }
  for i = 1, 1000 * scale do stack[i] = layer end
  return gt.sequential(stack)
end

local function status_in_bytes(field)
  local file <close> = assert(io.open "/proc/self/status")
  return 1024 * tonumber(file:read "a":match(field .. ":%s*(%d+)"))
end

local function reset_peak()
  local file <close> = assert(io.open("/proc/self/clear_refs", "w"))
  file:write "5"
end

-- Prints the number of nodes, and then each stage's processor time and how far it raised the memory in use.
local function measure(shape, scale)
  local path, figures = os.tmpname(), {}
  local g ---@type gtrain.graph
  local actions = {
    lower = function() g = builders[shape](scale) end,
    lift = function() g:plan() end,
    save = function() g:save(path) end,
    read = function() gt.load(path):close() end,
  }
  for _, stage in ipairs(STAGES) do
    collectgarbage()
    reset_peak()
    local before, started = status_in_bytes "VmRSS", os.clock()
    actions[stage]()
    table.insert(figures, os.clock() - started)
    table.insert(figures, status_in_bytes "VmHWM" - before)
  end
  os.remove(path)
  print(g:size().nodes, table.unpack(figures))
end

local function least_of_runs(shape, scale)
  local least = {}
  -- With a fixed threshold, malloc gives large blocks back, and one stage cannot live on what another freed.
  local command = ("MALLOC_MMAP_THRESHOLD_=131072 %s %s --measure %s %d"):format(shell.gtrain(), shell.quote(arg[0]),
    shape, scale)
  for _ = 1, REPEATS do
    local child = assert(io.popen(command))
    for i = 1, 1 + 2 * #STAGES do least[i] = math.min(least[i] or math.huge, (assert(child:read "n"))) end
    assert(child:close())
  end
  return least
end

local function report(shape)
  local small, large = least_of_runs(shape, SCALES[1]), least_of_runs(shape, SCALES[2])
  for i, stage in ipairs(STAGES) do
    local time, memory = 2 * i, 2 * i + 1
    print(("| %s | %s | %.0f | %.0f | %.1f | %.1f | %.1f |"):format(
      i == 1 and ("%s, %.2f and %.1f million nodes"):format(shape, small[1] / 1e6, large[1] / 1e6) or "", stage,
      small[time] * 1e3, large[time] * 1e3, large[time] / small[time], small[memory] / 1e6, large[memory] / 1e6))
  end
end

if arg[1] == "--measure" then return measure(arg[2], math.tointeger(arg[3])) end
for _, shape in ipairs(arg) do assert(builders[shape], "the shapes are: " .. table.concat(SHAPES, ", ")) end
print "| Graph | Stage | ms at 1x | ms at 10x | Ratio | MB at 1x | MB at 10x |\n|---|---|--:|--:|--:|--:|--:|"
for _, shape in ipairs(#arg > 0 and arg or SHAPES) do report(shape) end
