-- What the layers written on the node interface share.
local check = require "gtrain.check"
local core = require "gtrain.core"
local list_math = require "gtrain.list_math"
local lists = require "gtrain.list"

local nodes = {}

---The graph that a layer is being called in.
---@param layer gtrain.layer
---@return gtrain.graph
function nodes.graph(layer) return core.state(layer).graph end

---Refuses at once a call that would store more nodes than can fit.
---@param layer gtrain.layer
---@param count number
function nodes.reserve(layer, count) core.reserve(nodes.graph(layer), layer:name(), count, 0) end

---How many nodes the graph stores for a sum of this many products, besides its lists.
---@param length integer
---@return number
function nodes.stored_for_dot(length) return length < core.shortest_dot and 2.0 * length or 1.0 end

---@param layer gtrain.layer
---@param x gtrain.Nodes
---@return integer steps
---@return integer width
function nodes.sequence_shape(layer, x)
  local _, shape = lists.read(x, layer:name())
  if #shape ~= 2 then
    check.fail("%s: the inputs need the shape { steps, width }, got %s; use input_shape or reshape", layer:name(),
      lists.name_shape(shape))
  end
  return shape[1], shape[2]
end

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

---The same for a function that treats all items alike and makes no parameters, which is stored once for a long list.
---@param layer gtrain.layer
---@param x gtrain.Nodes
---@param fn fun(node: gtrain.node): gtrain.Scalar
---@return gtrain.node[]
function nodes.each(layer, x, fn)
  if not lists.is_lazy(x) then return nodes.map(layer, x, fn) end
  local y = list_math.each(fn, lists.part(x, 0, #x), layer:name())
  y.shape = x.shape and table.move(x.shape, 1, #x.shape, 1, {})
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

---A unit for each row of the weights, from `first` to `last`. An absent weight gets no term.
---@param g gtrain.graph
---@param x gtrain.Nodes
---@param weights gtrain.list With a column for each item of `x`.
---@param bias? gtrain.Nodes
---@param first integer
---@param last integer
---@return gtrain.list
function nodes.affine(g, x, weights, bias, first, last)
  local y, packed = {}, lists.packed(x)
  for j = first, last do
    local row = lists.part(weights, (j - 1) * #x, #x)
    local factors, sources = row, packed
    if not lists.is_lazy(row) then
      factors, sources = {}, {}
      for i, weight in ipairs(row) do
        if weight ~= 0 then factors[#factors + 1], sources[#sources + 1] = weight, x[i] end
      end
    end
    y[j - first + 1] = nodes.unit(g, factors, sources, bias and bias[j] or 0)
  end
  return lists.adopt(y)
end

return nodes
