-- The benchmark's layered models and their data. peer/workloads.py builds the same ones.
local gt = require "gtrain"
local timing = require "timing"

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

-- `fan_in` is a count, or a function that gives each unit's.
local function fan_in_of(workload, unit)
  return type(workload.fan_in) == "function" and workload.fan_in(unit) or workload.fan_in
end

-- With skips, a unit always reads the one below it, so that every unit reaches an output.
local function draw_edges(workload, units, width, draw)
  local edges = {}
  for unit = 1, units do
    local chosen, count, fan_in = {}, 0, fan_in_of(workload, unit)
    while count < fan_in do
      local source = workload.skips and count == 0 and width - workload.widths[1] + unit or draw() % width + 1
      if not chosen[source] then chosen[source], count, edges[#edges + 1] = true, count + 1, { source, unit } end
    end
  end
  return edges
end

-- Each call of the layer reads the next columns of x, and the last call's units, which start at 0.
local function unrolled(g, layer, x, steps, units)
  local state, columns = {}, #x // steps
  for unit = 1, units do state[unit] = g:const(0) end
  for first = 1, #x, columns do
    state = layer(table.move(state, 1, units, columns + 1, { table.unpack(x, first, first + columns - 1) }))
  end
  return state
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
    local layer = (workload.fan_in and gt.SparseMat or gt.DenseMat)(settings)
    local y = workload.time_steps and k == 2 and unrolled(g, layer, x, workload.time_steps, widths[k]) or layer(x)
    if workload.skips and not last then
      for unit, z in ipairs(y) do x[#x + 1] = (workload.activation or z[MIXED[(unit - 1) % 3 + 1]])(z) end
    else
      x = workload.between and not last and workload.between()(y) or y
    end
  end
  return g:output(x)
end

local function rows_of(workload) return workload.rows or workload.batch * workload.batches end

---The multiply-adds of the forward pass, for the mean batch of an epoch.
function workloads.multiply_adds(workload)
  local widths, weights, rows = workload.widths, 0, rows_of(workload)
  local sources = 0
  if workload.time_steps then weights = workload.time_steps * widths[2] * widths[2] end
  for k = 2, #widths do
    sources = (workload.skips and sources or 0) + widths[k - 1]
    for unit = 1, widths[k] do weights = weights + (fan_in_of(workload, unit) or sources) end
  end
  return weights * rows / math.ceil(rows / workload.batch)
end

local DRAWN_ROWS = 4096

-- Copies of one block: drawing millions of rows would take longer than timing them.
local function repeated(block, rows, device)
  local parts = {}
  for done = 0, rows - 1, #block do
    parts[#parts + 1] = rows - done < #block and block:rows(1, rows - done) or block
  end
  return gt.cat(parts, 1):to(device)
end

function workloads.data(workload, device)
  local rows, outputs = rows_of(workload), workload.widths[#workload.widths]
  local drawn = math.min(rows, DRAWN_ROWS)
  local y
  if workload.loss == "cross_entropy" then
    y = gt.rand(drawn):map(function(value) return value * outputs // 1 + 1 end)
  elseif workload.loss == "bce_with_logits" then
    y = gt.rand { drawn, outputs }:map(function(value) return value < 0.5 and 0 or 1 end)
  else
    y = gt.randn { drawn, outputs }
  end
  return { x = repeated(gt.randn { drawn, workload.widths[1] }, rows, device), y = repeated(y, rows, device) }
end

---Prunes each layer's weights to the percent `options.keep`, if that is given.
function workloads.prune(g, options)
  for _, layer in ipairs(options.keep and g:layers() or {}) do
    if layer:names()[1] == "weights" then g:prune { fraction = 1 - options.keep / 100, layers = { layer } } end
  end
  return g
end

---Microseconds a step. `options` may name a schedule, and a percent of the weights to keep.
function workloads.measure(workload, options)
  local g <close> = workloads.prune(workloads.build(workload, options), options)
  local optimizer = gt.optim[workload.optimizer or "adam"] {
    momentum = workload.momentum, clip_norm = workload.clip_norm,
  }
  return timing.step(g, workloads.data(workload, gt.device()), {
    loss = workload.loss, batch_size = workload.batch, optimizer = optimizer,
  })
end

return workloads
