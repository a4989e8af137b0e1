-- Batch normalisation, with PyTorch's formulas and defaults.
local check = require "gtrain.check"
local core = require "gtrain.core"
local layers = require "gtrain.layers"
local lists = require "gtrain.list"
local nodes = require "gtrain.layers.nodes"
local scalar = require "gtrain.scalar"

local batch_norm = {}

-- The batch's statistic while training, and else the running one, which moves towards `estimate`.
local function statistic(training, of_batch, running, estimate, momentum)
  if running == 0 then return scalar.select(training, of_batch, 0) end -- it has been pruned
  local kept = running:detach()
  return scalar.select(training, of_batch + scalar.assign(running, kept + momentum * (estimate - kept)), kept)
end

local function run(layer, x, settings)
  local g = nodes.graph(layer)
  local items, shape = lists.read(nodes.map(layer, x, function(node) return node end), layer:name())
  local channels = #shape == 3 and shape[1] or #items
  local positions = #items // channels
  local scale, bias = layer:param("scale", channels, 1), settings.bias and layer:param("bias", channels, 0)
  local means, variances = layer:param("mean", channels, 0), layer:param("variance", channels, 1)
  local training, count = g:training(), core.batch_sum(g:const(positions))
  local unbiased, y = count / (count - 1), {}
  for c = 1, channels do
    local values = lists.adopt(table.move(items, (c - 1) * positions + 1, c * positions, 1, {}))
    local mean = core.batch_sum(scalar.sum(values)) / count
    local centred = values - statistic(training, mean, means[c], mean, settings.momentum)
    local variance = core.batch_sum(scalar.dot(centred, centred)) / count
    variance = statistic(training, variance, variances[c], variance * unbiased, settings.momentum)
    local factor = scale[c] / (variance + settings.eps):sqrt()
    for p, value in ipairs(centred) do
      y[(c - 1) * positions + p] = bias and value * factor + bias[c] or value * factor
    end
  end
  return lists.shaped(y, shape)
end

---@class gtrain.BatchNormOptions
---@field momentum? number How far each step moves the running statistics towards its own. 0.1 by default.
---@field eps? number Added to the variance. 1e-5 by default.
---@field bias? boolean False leaves it out.
---@field name? string

---Brings each channel of an image, or else each item, to mean 0 and variance 1 over the batch, then applies "scale" and
---"bias". Outside training it uses the running "mean" and "variance", which each training step updates. They are
---saved and counted as parameters. `backward` leaves them alone, and several calls in one step make one update.
---
---The statistics are updated even in a frozen layer, and under `--mpi` they cover all ranks, as in `SyncBatchNorm`. A
---training batch of one row is refused, even if that is only the last batch.
---@param options? gtrain.BatchNormOptions
---@return gtrain.layer
function batch_norm.BatchNorm(options)
  local what = "gt.BatchNorm"
  options = check.options(options, what, { "momentum", "eps", "bias", "name" })
  local settings = {
    momentum = options.momentum == nil and 0.1 or check.number(options.momentum, what .. ": momentum", 0, 1),
    eps = options.eps == nil and 1e-5 or check.number(options.eps, what .. ": eps", 0),
    bias = check.optional(options.bias, what .. ": bias", "boolean") ~= false,
  }
  local function call(self, x) return run(self, x, settings) end
  return layers.new { kind = "BatchNorm", name = options.name, call = call }
end

return batch_norm
