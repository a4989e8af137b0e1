-- Layers that bring values to a scale: LayerNorm and Softmax by the row, Standardize and Rescale by a data set.
local check = require "gtrain.check"
local core = require "gtrain.core"
local layers = require "gtrain.layers"
local lists = require "gtrain.list"
local nodes = require "gtrain.layers.nodes"
local scalar = require "gtrain.scalar"

local normalize = {}

---Brings each row to mean 0 and variance 1 over the whole list, then applies the parameters "scale" (at first 1) and
---"bias" (at first 0), one of each for every input. `eps` (1e-5 by default) is added to the variance. `bias = false`
---leaves the bias out.
---@param options? { eps?: number, bias?: boolean, name?: string }
---@return gtrain.layer
function normalize.LayerNorm(options)
  options = check.options(options, "gt.LayerNorm", { "eps", "bias", "name" })
  local has_bias = check.optional(options.bias, "gt.LayerNorm: bias", "boolean") ~= false
  local eps = options.eps == nil and 1e-5 or check.number(options.eps, "gt.LayerNorm: eps", 0)

  local function call(self, x)
    local scale, bias = self:param("scale", #x, 1), has_bias and self:param("bias", #x, 0)
    -- The result does not depend on the shift. Without it, the rounding of a large mean would pass for variance.
    local shift = nodes.map(self, { x[1] }, function(node) return node:detach() end)[1]
    local shifted = nodes.map(self, x, function(node) return node - shift end)
    local mean = scalar.sum(shifted) / #x
    local centred = nodes.map(self, shifted, function(node) return node - mean end)
    local factor = 1 / (scalar.dot(centred, centred) / #x + eps):sqrt()
    return nodes.map(self, centred, function(node, i)
      local scaled = node * factor * scale[i]
      return bias and scaled + bias[i] or scaled
    end)
  end
  return layers.new { kind = "LayerNorm", name = options.name, call = call }
end

-- The same nodes as below, without a handle for each.
local function lazy_softmax(x, what)
  local powers = core.itemwise(what, x, { core.max(x):detach() }, core.ops.subtract, core.ops.exp)
  local y = core.itemwise(what, powers, { core.sum(powers) }, core.ops.divide)
  y.shape = x.shape and table.move(x.shape, 1, #x.shape, 1, {})
  return y
end

---Softmax within the call of any layer.
---@param self gtrain.layer
---@param x gtrain.Nodes
---@return gtrain.node[]
function normalize.softmax(self, x)
  if lists.is_lazy(x) then return lazy_softmax(x, self:name()) end
  -- The result does not depend on the shift, which only keeps exp from overflowing.
  local shift = scalar.max(nodes.map(self, x, function(node) return node end)):detach()
  local powers = nodes.map(self, x, function(node) return (node - shift):exp() end)
  local total = scalar.sum(powers)
  return nodes.map(self, powers, function(power) return power / total end)
end

---Probabilities from logits of any size, over the whole list. The loss "cross_entropy" finds the logits again.
---@param options? { name?: string }
---@return gtrain.layer
function normalize.Softmax(options)
  options = check.options(options, "gt.Softmax", { "name" })
  return layers.new { kind = "Softmax", name = options.name, call = normalize.softmax }
end

-- One row for each column, on the CPU.
local function columns_of(given, dtype, what)
  local values <close> = core.tensor(given, { device = "cpu", dtype = dtype })
  for _, size in ipairs(values:shape()) do
    if size == 0 then check.fail("%s is empty", what) end
  end
  local matrix <close> = values:reshape { #values, -1 }
  return matrix:transpose()
end

-- Gives nil and a column if that is not finite.
local function measure_in(dtype, given, what)
  local columns <close> = columns_of(given, dtype, what)
  local means, deviations = {}, {}
  for j, column in ipairs(columns) do
    means[j] = column:mean()
    if means[j] - means[j] ~= 0 then return nil, j end
    local centred <close> = column - means[j]
    deviations[j] = column:min() == column:max() and 1 or centred:norm() / math.sqrt(#column)
  end
  return { means = means, deviations = deviations }
end

-- By the dtype of the graph, which is not known yet, and which decides how Lua's numbers and integers are rounded.
local function measure(data, field, what)
  check.that(type(data) == "table", data, what .. ": the argument", "a data set")
  local given, what_field = data[field], ("%s: data.%s"):format(what, field)
  check.that(type(given) == "table" or core.type_name(given) == "gtrain.tensor", given, what_field,
    "a tensor or a table")
  local dtype = type(given) ~= "table" and given:dtype() ~= "int32" and given:dtype()
  local own, column = measure_in(dtype or "float64", given, what_field)
  if not own then check.fail("%s: column %d of data.%s has a value that is not finite", what, column, field) end
  return { float64 = own, float32 = not dtype and measure_in("float32", given, what_field) or own }
end

-- A table's labels are for a lookup, which needs them as they are.
local function columns_of_ids(data)
  local is_id, ids = {}, rawget(data, "ids")
  for _, id in pairs(type(ids) == "table" and ids or {}) do
    if type(id) == "table" and id.column then is_id[id.column] = true end
  end
  return is_id
end

local function fixed_scaling(kind, data, field, options, formula)
  local what = "gt." .. kind
  options = check.options(options, what, { "name" })
  local by_dtype = measure(data, field, what)
  local width = #by_dtype.float64.means
  local is_kept = field == "x" and columns_of_ids(data) or {}

  local function call(self, x)
    if #x ~= width then
      check.fail("%s: expected %d inputs, one for each column of data.%s, got %d", self:name(), width, field, #x)
    end
    local scale = by_dtype[core.dtype(nodes.graph(self))] --[[@as table]]
    return nodes.map(self, x, function(node, j)
      return is_kept[j] and node or formula(node, scale.means[j], scale.deviations[j])
    end)
  end
  return layers.new { kind = kind, name = options.name, call = call, input_dim = width }
end

---Fixed nodes that bring each column of `data.x` to mean 0 and variance 1, so that the scaling is saved and exported
---with the model. A constant column is only shifted, and the labels of `data.ids` pass unchanged.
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
