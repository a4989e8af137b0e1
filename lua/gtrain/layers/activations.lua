-- The named activations, as formulas on one node, and the layer that only applies one.
local check = require "gtrain.check"
local core = require "gtrain.core"
local layers = require "gtrain.layers"
local nodes = require "gtrain.layers.nodes"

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

---A layer that applies an activation to each item, and keeps the shape.
---@param activation gtrain.Activation
---@param options? { name?: string }
---@return gtrain.layer
function activations.Activation(activation, options)
  local what = "gt.Activation"
  local is_given = type(activation) == "string" or type(activation) == "function"
  check.that(is_given, activation, what .. ": the argument", 'a function or a name, such as "relu"')
  options = check.options(options, what, { "name" })
  local activate = activations.resolve(activation, what)
  local apply = type(activation) == "string" and nodes.each or nodes.map -- a function may make parameters
  local function call(self, x) return apply(self, x, function(node) return activate(node) end) end
  return layers.new { kind = "Activation", name = options.name, call = call }
end

return activations
