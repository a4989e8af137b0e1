-- Layers that bring values to a scale: LayerNorm and Softmax by the row, Standardize and Rescale by a data set.
local check = require "gtrain.check"
local core = require "gtrain.core"
local layers = require "gtrain.layers"
local nodes = require "gtrain.layers.nodes"
local scalar = require "gtrain.scalar"

local normalize = {}

---Brings each row to mean 0 and variance 1 over the whole list, then applies the parameters "scale" (at first 1) and
---"bias" (at first 0), one of each for every input. `eps` (1e-5 by default) is added to the variance.
---@param options? { eps?: number, name?: string }
---@return gtrain.layer
function normalize.LayerNorm(options)
  options = check.options(options, "gt.LayerNorm", { "eps", "name" })
  local eps = options.eps == nil and 1e-5 or check.number(options.eps, "gt.LayerNorm: eps", 0)

  local function call(self, x)
    local scale, bias = self:param("scale", #x, 1), self:param("bias", #x, 0)
    local mean = scalar.sum(x) / #x
    local centred = nodes.map(self, x, function(node) return node - mean end)
    local factor = 1 / (scalar.dot(centred, centred) / #x + eps):sqrt()
    return nodes.map(self, centred, function(node, i) return node * factor * scale[i] + bias[i] end)
  end
  return layers.new { kind = "LayerNorm", name = options.name, call = call }
end

local function softmax(self, x)
  -- The result does not depend on the shift, which only keeps exp from overflowing.
  local shift = scalar.max(nodes.map(self, x, function(node) return node end)):detach()
  local powers = nodes.map(self, x, function(node) return (node - shift):exp() end)
  local total = scalar.sum(powers)
  return nodes.map(self, powers, function(power) return power / total end)
end

---Probabilities from logits of any size, over the whole list. The loss "cross_entropy" takes the logits themselves.
---@param options? { name?: string }
---@return gtrain.layer
function normalize.Softmax(options)
  options = check.options(options, "gt.Softmax", { "name" })
  return layers.new { kind = "Softmax", name = options.name, call = softmax }
end

-- One row for each column of data[field], on the CPU.
local function columns_of(data, field, what)
  check.that(type(data) == "table", data, what .. ": the argument", "a data set")
  local given = data[field]
  check.that(type(given) == "table" or core.type_name(given) == "gtrain.tensor", given,
    ("%s: data.%s"):format(what, field), "a tensor or a table")
  local values <close> = core.tensor(given, { device = "cpu", dtype = "float32" })
  for _, size in ipairs(values:shape()) do
    if size == 0 then check.fail("%s: data.%s is empty", what, field) end
  end
  local matrix <close> = values:reshape { #values, -1 }
  return matrix:transpose()
end

local function measure(data, field, what)
  local columns <close> = columns_of(data, field, what)
  local means, deviations = {}, {}
  for j, column in ipairs(columns) do
    means[j] = column:mean()
    if means[j] - means[j] ~= 0 then
      check.fail("%s: column %d of data.%s has a value that is not finite", what, j, field)
    end
    local centred <close> = column - means[j]
    deviations[j] = column:min() == column:max() and 1 or centred:norm() / math.sqrt(#column)
  end
  return means, deviations
end

local function fixed_scaling(kind, data, field, options, formula)
  local what = "gt." .. kind
  options = check.options(options, what, { "name" })
  local means, deviations = measure(data, field, what)

  local function call(self, x)
    if #x ~= #means then
      check.fail("%s: expected %d inputs, one for each column of data.%s, got %d", self:name(), #means, field, #x)
    end
    return nodes.map(self, x, function(node, j) return formula(node, means[j], deviations[j]) end)
  end
  return layers.new { kind = kind, name = options.name, call = call, input_dim = #means }
end

---Fixed nodes that bring each column of `data.x` to mean 0 and variance 1, so that the scaling is saved and exported
---with the model. A constant column is only shifted.
---@param data gtrain.Examples
---@param options? { name?: string }
---@return gtrain.layer
function normalize.Standardize(data, options)
  return fixed_scaling("Standardize", data, "x", options, function(x, mean, deviation)
    return (x - mean) / deviation
  end)
end

---Fixed nodes that bring values of mean 0 and variance 1 to the scale of each column of `data.y`: the last layer of
---a regression. A constant column is only shifted.
---@param data gtrain.Examples
---@param options? { name?: string }
---@return gtrain.layer
function normalize.Rescale(data, options)
  if type(data) == "table" and rawget(data, "classes") then
    check.fail "gt.Rescale: data.y holds class labels, which have no scale; it is for a regression"
  end
  return fixed_scaling("Rescale", data, "y", options, function(x, mean, deviation) return x * deviation + mean end)
end

return normalize
