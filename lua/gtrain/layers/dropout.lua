-- Dropout.
local check = require "gtrain.check"
local layers = require "gtrain.layers"
local nodes = require "gtrain.layers.nodes"
local scalar = require "gtrain.scalar"

local dropout = {}

---Dropout within the call of any layer.
---@param layer gtrain.layer
---@param x gtrain.Nodes
---@param rate number
---@return gtrain.node[]
function dropout.apply(layer, x, rate)
  if rate == 0 then return nodes.each(layer, x, function(node) return node end) end
  local g = nodes.graph(layer)
  local training, dropped = g:training(), g:const(0)
  local threshold, kept = training * rate, scalar.select(training, rate < 1 and 1 / (1 - rate) or 0, 1)
  -- The input stays outside the select: products upstream of one must guard against NaNs, and are slower.
  return nodes.each(layer, x, function(node)
    return node * scalar.select(scalar.less(g:random(), threshold), dropped, kept)
  end)
end

---While training, zeroes each input with the probability `rate` (0.5 by default), afresh for each row and step, and
---divides the others by 1 - rate. Otherwise it changes nothing.
---@param options? { rate?: number, name?: string }
---@return gtrain.layer
function dropout.Dropout(options)
  options = check.options(options, "gt.Dropout", { "rate", "name" })
  local rate = options.rate == nil and 0.5 or check.number(options.rate, "gt.Dropout: rate", 0, 1)
  local function call(self, x) return dropout.apply(self, x, rate) end
  return layers.new { kind = "Dropout", name = options.name, call = call }
end

return dropout
