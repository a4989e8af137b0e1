-- Variations of each workload. They show whether its speed belongs to a kind of plan, or only to its sizes.
local gt = require "gtrain"
local workloads = require "workloads"

local neighbours = {}

local function mish(z) return z * z:softplus():tanh() end

local pseudo_huber = gt.loss.custom(function(y_true, y_pred)
  local terms = {}
  for i, y in ipairs(y_pred) do terms[i] = (1 + (y - y_true[i]) ^ 2):sqrt() - 1 end
  return gt.sum(terms) / #terms
end)

local function stack(inputs, width, depth, outputs)
  local widths = { inputs }
  for k = 1, depth do widths[k + 1] = width end
  widths[depth + 2] = outputs
  return widths
end

local function small_dense(name, smaller_batch, larger_batch)
  local workload = workloads.define(name)
  local inputs, outputs = workload.widths[1], workload.widths[#workload.widths]
  return {
    { "width-17", widths = stack(inputs, 17, 2, outputs) },
    { "width-100", widths = stack(inputs, 100, 2, outputs) },
    { "width-200", widths = stack(inputs, 200, 2, outputs) },
    { "deep", widths = stack(inputs, workload.widths[2], 5, outputs) },
    { "batch-" .. smaller_batch, batch = smaller_batch },
    { "batch-100", batch = 100 },
    { "batch-" .. larger_batch, batch = larger_batch, batches = 128 },
    { "short-batch", rows = workload.batch * workload.batches + 7 },
    { "momentum", optimizer = "sgd", momentum = 0.9 },
    { "rmsprop", optimizer = "rmsprop" },
    { "clipped", clip_norm = 1 },
    { "activation", activation = mish },
    { "loss", loss = pseudo_huber },
    { "gelu", activation = "gelu" },
    { "dropout", between = function() return gt.Dropout { rate = 0.2 } end },
    { "normalized", between = function() return gt.LayerNorm {} end },
    { "skips", skips = true, activation = function(z) return z:relu() end },
    { "regression", widths = { inputs, workload.widths[2], workload.widths[3], 10 }, loss = "mse" },
  }
end

-- For each workload, a list of a name and the fields that change.
local CHANGES = {
  tabular = small_dense("tabular", 8, 256),
  fashion = small_dense("fashion", 32, 512),
  field = {
    { "width-17", widths = stack(32, 17, 3, 3) },
    { "width-100", widths = stack(32, 100, 3, 3) },
    { "deep", widths = stack(32, 64, 6, 3) },
    { "short-batch", batch = 250001, rows = 8 * 250001 - 77777 },
    { "activation", activation = mish },
    { "loss", loss = pseudo_huber },
    { "gelu", activation = "gelu" },
    { "sin", activation = "sin" },
  },
  wide = {
    { "width-3001", widths = stack(1024, 3001, 2, 1024) },
    { "batch-1000", batch = 1000 },
    { "activation", activation = mish },
    { "gelu", activation = "gelu" },
  },
  sparse = {
    { "width-3001", widths = stack(3001, 3001, 2, 3001) },
    { "fan-in-100", fan_in = 100 },
    { "batch-100", batch = 100 },
    { "activation", activation = mish },
  },
  irregular = {
    { "width-17", widths = stack(17, 17, 32, 17) },
    { "width-100", widths = stack(100, 100, 32, 100) },
    { "deep", widths = stack(64, 64, 64, 64) },
    { "small", widths = stack(32, 32, 3, 32), fan_in = 6, batch = 32, batches = 512 },
    { "batch-1000", batch = 1000 },
    { "momentum", optimizer = "sgd", momentum = 0.9 },
    { "activation", activation = mish },
  },
}

table.insert(CHANGES.tabular, { "recurrent", widths = { 30, 24, 1 }, time_steps = 5, activation = "tanh" })

---Such as "tabular/width-17".
neighbours.NAMES = {}
local by_name = {}
for _, base in ipairs(workloads.NAMES) do
  for _, changes in ipairs(CHANGES[base]) do
    local name = base .. "/" .. table.remove(changes, 1)
    table.insert(neighbours.NAMES, name)
    by_name[name] = { base = base, workload = workloads.define(base, changes) }
  end
end

---`{ base =, workload = }`, or nil if no neighbour has that name.
function neighbours.find(name) return by_name[name] end

---A neighbour may take twice its workload's time, and more in proportion where it does more work.
function neighbours.judge(neighbour, time, base_time)
  local work = workloads.multiply_adds(neighbour.workload) / workloads.multiply_adds(workloads.define(neighbour.base))
  local limit = 2 * math.max(work, 1) * base_time
  return ("work %.2fx, time %.2fx, limit %.1f: %s"):format(work, time / base_time, limit,
    time <= limit and "pass" or "FAIL")
end

return neighbours
