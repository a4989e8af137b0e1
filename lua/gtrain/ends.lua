-- The inputs and outputs of a run: a view's, or else the graph's own.
local check = require "gtrain.check"
local core = require "gtrain.core"
local held_nodes = require "gtrain.held_nodes"

local ends = {}

---What is kept for each view.
---@class gtrain.ends.View
---@field graph gtrain.graph
---@field inputs? gtrain.held_nodes.List nil for the graph's own; likewise `outputs`.
---@field outputs? gtrain.held_nodes.List
---@field output_shape? integer[] As in a graph's state, for its own outputs.
---@field packed? { wiring: integer, switches: integer, ends: userdata }
---@field last_loss? gtrain.loss
---@field encoding? table

---@param g gtrain.graph
---@param view? gtrain.ends.View
---@param side "inputs"|"outputs"
---@param what string
---@return gtrain.node[]
function ends.nodes(g, view, side, what)
  local list = view and view[side]
  if not list then return core[side](g) end
  local nodes = held_nodes.present(list, what .. ": the view")
  if #nodes < #list.nodes then check.fail("%s: an edit has removed one of the view's %s", what, side) end
  return nodes
end

---The outputs' shape, if it has several dimensions.
---@param g gtrain.graph
---@param view? gtrain.ends.View
---@param what string
---@return integer[]?
function ends.shape(g, view, what) return (view and view.outputs and view or core.check_graph(g, what)).output_shape end

---What a custom loss's nodes depend on.
---@param g gtrain.graph
---@param what string
---@return integer wiring Changes with each edit.
---@return integer switches A hash of the outputs, their shape and what is frozen.
function ends.structure(g, what)
  local wiring, switches = core.structure(g, what)
  local shape, hash = core.state(g).output_shape, 0
  for d = 1, shape and #shape - 1 or 0 do hash = hash * 0x100000001b3 + shape[d] end -- the last size follows
  return wiring, switches ~ hash
end

---The ends as the core takes them.
---@param view? gtrain.ends.View
---@param what string
---@return userdata?
function ends.pack(view, what)
  if not view then return nil end
  local g, packed = view.graph, view.packed
  local wiring, switches = core.structure(g, what)
  if not packed or packed.wiring ~= wiring or not view.outputs and packed.switches ~= switches then
    local inputs, outputs = ends.nodes(g, view, "inputs", what), ends.nodes(g, view, "outputs", what)
    if #outputs == 0 then check.fail("%s: the view has no outputs, and neither has its graph", what) end
    packed = { wiring = wiring, switches = switches, ends = core.ends(g, inputs, outputs, what) }
    view.packed = packed
  end
  return packed.ends
end

---The core's description of a run through the view.
---@param view? gtrain.ends.View
---@param loss? table Its description.
---@param what string
---@return table?
function ends.describe(view, loss, what)
  if not view then return loss end
  return setmetatable({ terms = { { ends = ends.pack(view, what), loss = loss } } }, { __index = loss })
end

---That to which a table's columns are matched.
---@param g gtrain.graph
---@param view? gtrain.ends.View
---@return table?
function ends.encoding(g, view)
  return view and view.encoding or not (view and view.inputs) and g:encoding() or nil
end

return ends
