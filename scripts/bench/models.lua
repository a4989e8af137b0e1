-- The models that people bring from other libraries. peer/torch_networks.py has their counterparts.
local gt = require "gtrain"
local timing = require "timing"
local workloads = require "workloads"

local models = {}

models.NAMES = { "lstm", "gpt-small", "resnet", "burgers" }
---Too slow for the CPU, so they are in no group.
models.LARGE_NAMES = { "gpt", "fly" }

---By name, a function from the options of a graph to the model, its data and the options of its `fit`.
---@type table<string, fun(options: table): gtrain.graph, table, table>
models.build = {}

local SYMBOLS = 65

-- An epoch on the CPU is short, since one step there already outlasts a timed run.
local function rows_for(batch) return batch * (gt.device() == "cpu" and 2 or 32) end

local function with_text(g, context, batch)
  local shape = { rows_for(batch), context }
  local data = { x = gt.randint(1, SYMBOLS, shape), y = gt.randint(1, SYMBOLS, shape) }
  return g, data, { loss = "cross_entropy", batch_size = batch }
end

function models.build.lstm(options)
  local g = gt.graph { schedule = options.schedule }
  local x = gt.Embedding { count = SYMBOLS, dim = 64 }(g:input(50))
  for _ = 1, 2 do x = gt.LSTM { units = 128 }(x) end
  return with_text(g:output(gt.map(gt.DenseMat { units = SYMBOLS }, x)), 50, 50)
end

local function gpu_precision() return gt.device() == "cpu" and "f32" or "bf16" end

local function gpt(options, blocks, heads, width, context, batch, precision)
  local function norm(x) return gt.map(gt.LayerNorm { bias = false }, x) end
  local g = gt.graph { schedule = options.schedule, precision = precision }
  local embed = gt.Embedding { count = SYMBOLS, dim = width }
  local x = embed(g:input(context)) + gt.Embedding { count = context, dim = width }(g:range(context))
  for _ = 1, blocks do
    x = x + gt.SelfAttention { heads = heads, causal = true, bias = false }(norm(x))
    local up = gt.DenseMat { units = 4 * width, activation = "gelu", bias = false }
    local down = gt.DenseMat { units = width, bias = false }
    x = x + gt.map(function(token) return down(up(token)) end, norm(x))
  end
  return with_text(g:output(embed:project(norm(x))), context, batch)
end

models.build["gpt-small"] = function(options) return gpt(options, 4, 4, 128, 64, 12) end

function models.build.gpt(options) return gpt(options, 6, 6, 384, 256, 64, gpu_precision()) end

function models.build.resnet(options)
  local function conv(x, filters, size, stride)
    local layer = gt.Conv2d { filters = filters, size = size, stride = stride, padding = size // 2, bias = false }
    return gt.BatchNorm {}(layer(x))
  end
  local g = gt.graph { schedule = options.schedule, precision = gpu_precision() }
  local x = conv(g:input { 1, 28, 28 }, 16, 3, 1):relu()
  for _, width in ipairs { 16, 16, 16, 32, 32, 32, 64, 64, 64 } do
    local stride = width // x.shape[1]
    local change = conv(conv(x, width, 3, stride):relu(), width, 3, 1)
    x = (change + (stride == 1 and x or conv(x, width, 1, stride))):relu()
  end
  g:output(gt.DenseMat { units = 10 }(gt.AvgPool2d {}(x)))
  local data = workloads.data({ widths = { 28 * 28, 10 }, rows = rows_for(128), loss = "cross_entropy" }, gt.device())
  return g, data, { loss = "cross_entropy", batch_size = 128 }
end

function models.build.burgers(options)
  local g = gt.graph { schedule = options.schedule }
  local hidden = g:input(2)
  local t, x = hidden[1], hidden[2]
  for _ = 1, 8 do hidden = gt.DenseMat { units = 20, activation = "tanh", initializer = "xavier" }(hidden) end
  local u = gt.DenseMat { units = 1, initializer = "xavier" }(hidden)[1]
  local u_t, u_x = table.unpack(gt.grad(u, { t, x }))
  g:output(u_t + u * u_x - 0.01 / math.pi * gt.grad(u_x, x))
  local data = { x = gt.randn { rows_for(10000), 2 }, y = gt.zeros(rows_for(10000)) }
  return g, data, { loss = "mse", batch_size = 10000 }
end

-- As many leaky neurons as a fly has, with 20 sources each, over 100 time steps.
function models.build.fly(options)
  local NEURONS, SOURCES, DRIVEN, READ, STEPS = 139255, 20, 1000, 100, 100
  local edges = {}
  for neuron = 1, NEURONS do
    local source = math.random(NEURONS)
    for _ = 1, SOURCES do
      source = source + math.random(NEURONS // SOURCES - 1)
      edges[#edges + 1], edges[#edges + 2] = source % NEURONS + 1, neuron
    end
  end
  local synapses = gt.SparseMat {
    units = NEURONS, bias = false, edges = gt.tensor(edges, { dtype = "int32" }):reshape { NEURONS * SOURCES, 2 },
  }
  local g = gt.graph { schedule = options.schedule }
  local x, drive, rate = g:input(DRIVEN), gt.list {}, gt.list {}
  for i = 1, NEURONS do drive[i], rate[i] = x[i] and x[i] + g:param(0) or g:param(0), g:param(0.1) end
  local last = gt.scan(function(v) return v + rate * (synapses(v:relu()) + drive - v) end, rate * drive, STEPS - 1)
  local data = { x = gt.randn { 2 * 16, DRIVEN }, y = gt.randn { 2 * 16, READ } }
  return g:output(last:slice(NEURONS - READ + 1, NEURONS)), data, { loss = "mse", batch_size = 16 }
end

---By name, a function that gives microseconds a step. Its options are those of workloads.measure.
models.measure = {}

for name, build in pairs(models.build) do
  models.measure[name] = function(options)
    local g <close>, data, settings = build(options)
    return timing.step(workloads.prune(g, options), data, settings)
  end
end

return models
