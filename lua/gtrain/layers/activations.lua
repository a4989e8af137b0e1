-- The named activations, as formulas on one node.
local check = require "gtrain.check"
local core = require "gtrain.core"

local activations = {}

---An activation. "leaky_relu" has the slope 0.01 below 0, and "gelu" is the exact form.
---@alias gtrain.Activation "relu"|"leaky_relu"|"sigmoid"|"tanh"|"gelu"|"silu"|"softplus"|"sin"
---| fun(z: gtrain.node): gtrain.Scalar

local by_name = {
  relu = function(z) return z:relu() end,
  leaky_relu = function(z) return core.max(0.01 * z, z) end,
  sigmoid = function(z) return z:sigmoid() end,
  tanh = function(z) return z:tanh() end,
  gelu = function(z) return 0.5 * z * (1 + (z * math.sqrt(0.5)):erf()) end,
  silu = function(z) return z * z:sigmoid() end,
  softplus = function(z) return z:softplus() end,
  sin = function(z) return z:sin() end,
}

local function identity(z) return z end

---@param activation any nil, a name or a function.
---@param what string
---@return fun(z: gtrain.node): gtrain.Scalar
function activations.resolve(activation, what)
  if activation == nil then return identity end
  if type(activation) ~= "function" then return check.choice(activation, what .. ": activation", by_name) end
  return function(z)
    local y = activation(z)
    local is_scalar = type(y) == "number" or core.type_name(y) == "gtrain.node"
    check.that(is_scalar, y, what .. ": the activation's result", "a node")
    return y
  end
end

return activations
