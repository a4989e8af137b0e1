-- The benchmark's models and data. scripts/bench/peers.py builds the same ones.
local gt = require "gtrain"

local workloads = {}

workloads.NAMES = { "tabular", "fashion", "field", "wide", "sparse", "irregular" }

local DEFINITIONS = {
  tabular = { widths = { 30, 64, 64, 1 }, batch = 32, batches = 512, loss = "bce_with_logits" },
  fashion = { widths = { 784, 256, 128, 10 }, batch = 128, batches = 468, loss = "cross_entropy" },
  field = { widths = { 32, 64, 64, 64, 3 }, batch = 262144, batches = 8, loss = "mse", precision = "bf16" },
  wide = { widths = { 1024, 4096, 4096, 1024 }, batch = 4096, batches = 8, loss = "mse", precision = "bf16" },
  sparse = { widths = { 4096, 4096, 4096, 4096 }, batch = 1024, batches = 8, loss = "mse", fan_in = 41 },
  irregular = { widths = {}, batch = 256, batches = 64, loss = "mse", fan_in = 16, skips = true },
}
for i = 1, 34 do DEFINITIONS.irregular.widths[i] = 64 end

---A workload's definition, with any fields replaced by those of `changes`.
function workloads.define(name, changes)
  local workload = {}
  for key, value in pairs(DEFINITIONS[name] or error("unknown workload " .. name, 0)) do workload[key] = value end
  for key, value in pairs(changes or {}) do workload[key] = value end
  return workload
end

-- A Lehmer generator, so that a program in any language can repeat the wiring.
local function wiring_draws()
  local state = 1
  return function()
    state = state * 48271 % 2147483647
    return state
  end
end

-- With skips, a unit always reads the one below it, so that every unit reaches an output.
local function draw_edges(workload, units, width, draw)
  local edges = {}
  for unit = 1, units do
    local chosen, count = {}, 0
    while count < workload.fan_in do
      local source = workload.skips and count == 0 and width - workload.widths[1] + unit or draw() % width + 1
      if not chosen[source] then chosen[source], count, edges[#edges + 1] = true, count + 1, { source, unit } end
    end
  end
  return edges
end

local MIXED = { "relu", "tanh", "sigmoid" }

function workloads.build(workload, options)
  local g = gt.graph { device = options.device, schedule = options.schedule, precision = workload.precision }
  local widths, draw = workload.widths, wiring_draws()
  local x = g:input(widths[1])
  for k = 2, #widths do
    local last = k == #widths
    local settings = { units = widths[k], initializer = "xavier" }
    if not last and not workload.skips then settings.activation = workload.activation or "relu" end
    if workload.fan_in then settings.edges = draw_edges(workload, widths[k], #x, draw) end
    local y = (workload.fan_in and gt.SparseMat or gt.DenseMat)(settings)(x)
    if workload.skips and not last then
      for unit, z in ipairs(y) do x[#x + 1] = z[MIXED[(unit - 1) % 3 + 1]](z) end
    else
      x = y
    end
  end
  return g:output(x)
end

function workloads.data(workload, device)
  local rows, outputs = workload.rows or workload.batch * workload.batches, workload.widths[#workload.widths]
  local y
  if workload.loss == "cross_entropy" then
    y = gt.rand(rows):map(function(value) return value * outputs // 1 + 1 end)
  elseif workload.loss == "bce_with_logits" then
    y = gt.rand { rows, outputs }:map(function(value) return value < 0.5 and 0 or 1 end)
  else
    y = gt.randn { rows, outputs }
  end
  return { x = gt.randn { rows, workload.widths[1] }:to(device), y = y:to(device) }
end

local RUNS, RUN_SECONDS = 5, 0.15

---Microseconds for one step of `fit`, all that happens between epochs included: the median of five runs.
function workloads.time(g, data, options)
  local steps = (#data.x + options.batch_size - 1) // options.batch_size
  local times, warm_epochs, started, epochs = {}, 2, nil, 0
  options.epochs, options.progress = 1000000, false
  function options.on_epoch(record)
    local now = gt.clock()
    epochs = epochs + 1
    if record.epoch > warm_epochs and now - started < RUN_SECONDS then return end
    if record.epoch > warm_epochs then times[#times + 1] = (now - started) / epochs / steps end
    started, epochs = gt.clock(), 0
    return #times < RUNS
  end
  g:fit(data, options)
  table.sort(times)
  return times[(RUNS + 1) // 2] * 1e6
end

function workloads.measure(workload, options)
  local g <close> = workloads.build(workload, options)
  local data = workloads.data(workload, gt.device())
  local optimizer = gt.optim[workload.optimizer or "adam"] { clip_norm = workload.clip_norm }
  return workloads.time(g, data, { loss = workload.loss, batch_size = workload.batch, optimizer = optimizer })
end

return workloads
