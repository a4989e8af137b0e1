-- What the layers written on the node interface share.
local core = require "gtrain.core"

local nodes = {}

---The graph that a layer is being called in.
---@param layer gtrain.layer
---@return gtrain.graph
function nodes.graph(layer) return core.state(layer).graph end

---A list of `fn(node, i)` for each item of `x`, with the shape of `x`. A number becomes a constant first.
---@param layer gtrain.layer
---@param x gtrain.Nodes
---@param fn fun(node: gtrain.node, i: integer): gtrain.Scalar
---@return gtrain.node[]
function nodes.map(layer, x, fn)
  local g, y = nodes.graph(layer), { shape = x.shape and table.move(x.shape, 1, #x.shape, 1, {}) }
  for i, item in ipairs(x) do y[i] = fn(type(item) == "number" and g:const(item) or item --[[@as gtrain.node]], i) end
  return y
end

---bias + the weighted sum, as a new node even when there are no terms, so that an edit of one unit reaches no other.
---@param g gtrain.graph
---@param weights gtrain.node[]
---@param sources gtrain.Nodes
---@param bias gtrain.Scalar The number 0 when it is absent.
---@return gtrain.node
function nodes.unit(g, weights, sources, bias)
  if #weights == 0 then return g:const(0) + bias end
  local sum = core.dot(weights, sources)
  return bias == 0 and sum or sum + bias
end

return nodes
