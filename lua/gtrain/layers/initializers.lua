-- First values for parameters.
local check = require "gtrain.check"
local core = require "gtrain.core"

local initializers = {}

---First values. "he" is normal with variance 2 / in, "xavier" normal with variance 1 / in, and "glorot" uniform with
---variance 2 / (in + out). A function gets an entry's indices; in `layer:param` it may give false for an absent one.
---The named ones draw in float32, so a seed gives the same model in "f32" and "f64".
---@alias gtrain.Initializer "he"|"xavier"|"glorot"|"zeros"|number|gtrain.TensorLike|fun(...: integer): number|false

local function scaled(values, factor)
  local unscaled <close> = values
  return unscaled * factor
end

local by_name = {
  he = function(count, fan_in) return scaled(core.randn(count), math.sqrt(2 / fan_in)) end,
  xavier = function(count, fan_in) return scaled(core.randn(count), math.sqrt(1 / fan_in)) end,
  glorot = function(count, fan_in, fan_out)
    return scaled(core.rand(count) - 0.5, 2 * math.sqrt(6 / (fan_in + fan_out)))
  end,
  zeros = function(count) return core.zeros(count) end,
}

---@param initializer any
---@param what string
---@return any
function initializers.check(initializer, what)
  if initializer == nil then return "he" end
  if type(initializer) == "number" then return check.number(initializer, what .. ": initializer") end
  if type(initializer) ~= "function" then check.choice(initializer, what .. ": initializer", by_name) end
  return initializer
end

---`count` values by name or number. Random ones are float32, so that a seed gives one model in both precisions.
---@param initializer string|number
---@param count integer
---@param fan_in number
---@param fan_out number
---@param dtype string
---@return gtrain.tensor
function initializers.fill(initializer, count, fan_in, fan_out, dtype)
  if type(initializer) == "number" then return scaled(core.ones(count, { dtype = dtype }), initializer) end
  return by_name[initializer](count, fan_in, fan_out)
end

---Values that are uniform between `-bound` and `bound`, for a parameter that the layer does not have yet.
---@param layer gtrain.layer
---@param name string
---@param shape integer[]
---@param bound number
---@return gtrain.tensor?
function initializers.uniform(layer, name, shape, bound)
  if core.state(layer).params[name] then return nil end
  local values <close> = core.rand(shape)
  return scaled(values - 0.5, 2 * bound)
end

---@param value any What a function gave.
---@param what string
---@return number
function initializers.check_value(value, what)
  if type(value) == "number" and value - value == 0 then return value end
  return check.number(value, what .. ": the initializer's result")
end

local function call_for_each(initializer, shape, count, what, dtype)
  local values, present, indices = {}, {}, {}
  for position = 1, count do
    local rest = position - 1
    for dimension = #shape, 1, -1 do
      indices[dimension], rest = rest % shape[dimension] + 1, rest // shape[dimension]
    end
    local value = initializer(table.unpack(indices))
    if value ~= false then
      values[#values + 1] = initializers.check_value(value, what)
      present[#values] = position
    end
  end
  local tensor = core.tensor(values, { dtype = dtype })
  if #values == count then return tensor end
  local columns = core.tensor(present, { dtype = "int32" }):reshape { #values, 1 }
  return tensor, core.cat({ core.ones({ #values, 1 }, { dtype = "int32" }), columns }, 2)
end

---The values for a parameter: a matrix is in x out, and one of higher rank is filters x channels x ...
---@param initializer any
---@param shape integer[]
---@param what string
---@param dtype string
---@return gtrain.tensor values
---@return gtrain.tensor? pattern With absent entries: (1, position) for each value.
function initializers.draw(initializer, shape, what, dtype)
  local count = 1
  for _, size in ipairs(shape) do count = count * size end
  if type(initializer) == "table" or core.type_name(initializer) == "gtrain.tensor" then
    local values = core.tensor(initializer, { dtype = dtype })
    local expected, given = table.concat(shape, " x "), table.concat(values:shape(), " x ")
    if given ~= expected then check.fail("%s is %s, but its first values are %s", what, expected, given) end
    return values
  end
  initializer = initializers.check(initializer, what)
  if type(initializer) == "function" then return call_for_each(initializer, shape, count, what, dtype) end
  if #shape > 2 then return initializers.fill(initializer, count, count / shape[1], count / shape[2], dtype) end
  return initializers.fill(initializer, count, shape[1], shape[2] or 1, dtype)
end

return initializers
