-- A layer's connections: listing, growing and removing them. src/layer/edges.h has the same view of a layer.
local calls = require "gtrain.calls"
local check = require "gtrain.check"
local core = require "gtrain.core"
local layers = require "gtrain.layers"
local synapses = require "gtrain.layers.synapses"

local edges = {}

---@class gtrain.layer
local Layer = layers.Layer

---A layer as the core takes it.
---@class gtrain.layers.Edges
---@field weights integer The block.
---@field inputs integer
---@field units integer
---@field calls integer[]
---@field is_by_unit? boolean
---@field pads? boolean
---@field listed? gtrain.tensor
---@field source_ranks? gtrain.tensor
---@field unit_ranks? gtrain.tensor

-- For any "weights" that are a matrix or a convolution's.
local function as_matrix(state)
  local weights = state.params.weights
  local shape = weights and weights.shape or {}
  local layer = { weights = weights and weights.block, calls = state.calls, inputs = shape[1], units = shape[2] }
  if state.kind ~= "Conv2d" or #shape ~= 4 then return #shape == 2 and layer or nil end
  layer.inputs, layer.units, layer.is_by_unit, layer.pads = shape[2] * shape[3] * shape[4], shape[1], true, true
  return layer
end

---nil unless it is a DenseMat, a SparseMat, a Conv2d or a Network, with units in a graph.
---@param state gtrain.layers.State
---@return gtrain.layers.Edges?
function edges.describe(state)
  local s = state.synapses
  if #state.calls == 0 or not state.params.weights then return nil end
  if not s then return (state.dense or state.kind == "Conv2d") and as_matrix(state) or nil end
  return {
    weights = state.params.weights.block, inputs = #s.names, units = #s.units, calls = state.calls, pads = true,
    listed = synapses.tables(s).listed,
  }
end

local function knows_sources(state) return select(2, core.describe_block(state.graph, state.calls[1])) > 0 end

---@param state gtrain.layers.State
---@return boolean
function edges.can_grow(state) return edges.describe(state) ~= nil and knows_sources(state) end

local KINDS = { DenseMat = true, SparseMat = true, Conv2d = true, Network = true }

local function refuse(state, what)
  local name = state.name or state.kind
  if not KINDS[state.kind] then
    check.fail("%s: only DenseMat, SparseMat, Conv2d and Network have it, not %s", what, state.kind)
  end
  if not state.graph then check.fail("%s: the layer %s is not in a graph yet", what, name) end
  if #state.calls == 0 then check.fail("%s: the layer %s has no units", what, name) end
  check.fail("%s: the layer %s is from a file of an earlier release, which did not record its inputs; build it anew",
    what, name)
end

---As `describe`, but it raises unless the layer can grow.
---@param state gtrain.layers.State
---@param what string
---@return gtrain.layers.Edges
function edges.check_growable(state, what)
  if not edges.can_grow(state) then refuse(state, what) end
  return edges.describe(state) --[[@as gtrain.layers.Edges]]
end

---Absent edges that are to be chosen, as the core takes them.
---@param state gtrain.layers.State
---@param count integer
---@param what string
---@param leaving? gtrain.tensor Present edges that count as absent, by their places in `layer:edges()`.
---@return table
function edges.choice(state, count, what, leaving)
  local layer = edges.check_growable(state, what)
  if state.synapses and not state.synapses.is_recurrent then
    layer.source_ranks, layer.unit_ranks = synapses.ranks(state)
  end
  return { layer = layer, count = count, leaving = leaving }
end

---@param state gtrain.layers.State
---@param absent gtrain.tensor Pairs of a source and a unit.
---@param what string
function edges.grow(state, absent, what)
  local layer = edges.check_growable(state, what)
  if not state.synapses then return core.grow(state.graph, layer, absent, nil, state.frozen, what) end
  local positions, grown = synapses.place(state, absent:totable())
  local commit = synapses.prepare(state, grown)
  core.grow(state.graph, layer, absent, core.tensor(positions, { dtype = "int32" }), state.frozen, what)
  commit()
end

---The present connections, as an n x 2 int32 tensor of `{ input, unit }`, in the order of their weights. For a Conv2d
---the input is a weight's place in its filter, and the unit is the filter. For a Network both are neurons: their names
---if all are whole numbers, and else their places in `layer:neurons()`.
---@return gtrain.tensor
function Layer:edges()
  local state = layers.state(self, "edges")
  if not state.params.weights then
    check.fail('edges: the layer %s has no "weights"%s', self:name(), state.graph and "" or " yet; call or build it")
  end
  if state.synapses then return synapses.edges(state) end
  if state.kind == "Network" then refuse(state, "edges") end
  local layer = as_matrix(state) --[[@as gtrain.layers.Edges]]
  if not layer then check.fail('edges: the "weights" of the layer %s are not a matrix', self:name()) end
  return core.edges(state.home, layer.weights, layer.inputs, layer.units, layer.is_by_unit)
end

---The names of a Network's neurons, inputs included.
---@return (string|number)[]
function Layer:neurons()
  local state = layers.state(self, "neurons")
  if state.kind ~= "Network" then check.fail("neurons: only a Network has them, not %s", state.kind) end
  if not state.synapses then refuse(state, "neurons") end
  return table.move(state.synapses.names, 1, #state.synapses.names, 1, {})
end

local function read_list(list, what)
  if core.type_name(list) == "gtrain.tensor" then return list:totable(), true end
  check.that(type(list) == "table", list, what, "a list or a tensor")
  return list, false
end

local function is_index(value) return type(value) == "number" and value % 1 == 0 and math.abs(value) < 1 << 31 end

local function synapse_reader(state, is_from_tensor)
  local s, has, seen = state.synapses, synapses.presence(state), {}
  return function(edge, k)
    local what = "grow: edge " .. k
    local from, to = synapses.find(s, edge[1], what, is_from_tensor), synapses.find(s, edge[2], what, is_from_tensor)
    local unit, key = synapses.tables(s).unit_of[to], from * #s.names + to
    local problem = not unit and "leads into an input" or has(from, unit) and "is there already"
      or seen[key] and "is given twice"
    if problem then
      check.fail("grow: the edge { %s, %s } %s", check.describe(s.names[from]), check.describe(s.names[to]), problem)
    end
    seen[key] = true
    return from, unit
  end
end

local function read_indices(edge, k)
  if not (is_index(edge[1]) and is_index(edge[2])) then check.fail("grow: edge %d must be two whole numbers", k) end
  return edge[1], edge[2]
end

local function read_edges(state, given)
  local shape = core.type_name(given) == "gtrain.tensor" and given:shape()
  if shape and (#shape ~= 2 or shape[2] ~= 2) then
    check.fail("grow: edges must be n x 2, got %s", table.concat(shape, " x "))
  end
  if shape and given:dtype() == "int32" and not state.synapses then return given end
  local list, is_from_tensor = read_list(given, "grow: edges")
  local read, flat = state.synapses and synapse_reader(state, is_from_tensor) or read_indices, {}
  for k = 1, #list do
    check.that(type(list[k]) == "table" and #list[k] == 2, list[k], "grow: edge " .. k, "a pair { from, to }")
    flat[2 * k - 1], flat[2 * k] = read(list[k], k)
  end
  return synapses.to_tensor(flat)
end

local function choose_edges(state, options)
  local g, by_gradient = state.graph, options.x ~= nil or options.y ~= nil or options.loss ~= nil
  if options.edges ~= nil then
    if options.count ~= nil or by_gradient then check.fail "grow: give either edges, or a count with its batch" end
    return read_edges(state, options.edges)
  end
  local count = check.integer(options.count, "grow: the count", 0)
  if not by_gradient then return core.random_edges(g, edges.choice(state, count, "grow"), core.random_key(), "grow") end
  local x, y, loss = calls.bind(g, nil, options.x, options.y, options.loss, "grow")
  x, y = core.check_data(g, x, y, loss, "grow")
  return core.strongest_edges(g, x, y, loss, { edges.choice(state, count, "grow") }, nil, "grow")[1]
end

---@class gtrain.GrowOptions
---@field edges? gtrain.TensorLike Pairs, as `layer:edges()` gives them. A Network also takes pairs of names.
---  One that is out of range, present or repeated raises.
---@field count? integer In their place: that many, at random unless there is a batch.
---@field x? gtrain.TensorLike With `y` and `loss`, as for `backward`: takes those whose gradients are largest in size.
---  Ties go to the lower input, then the lower unit.
---@field y? gtrain.TensorLike
---@field loss? gtrain.LossLike

---Adds absent connections of a DenseMat, SparseMat, Conv2d or Network, with weight 0, in every call of it. A number
---stands for `{ count = }`. At random, units that feed nothing get them last. In a frozen layer they are frozen.
---
---In a Network, a new edge is appended to "weights", and without `steps` it may not make a cycle. A Conv2d or Network
---that the first release saved cannot grow.
---@param what integer|gtrain.GrowOptions
---@return integer added Fewer than `count` when fewer are absent.
function Layer:grow(what)
  local state = layers.state(self, "grow")
  local options = type(what) == "table" and check.options(what, "grow", { "edges", "count", "x", "y", "loss" })
    or { count = what }
  if state.graph then core.check_graph(state.graph, "grow") end
  edges.check_growable(state, "grow")
  local absent = choose_edges(state, options)
  edges.grow(state, absent, "grow")
  return #absent
end

local function matrices_of(g)
  local blocks = {}
  for _, layer in ipairs(core.state(g).layers) do
    local state = core.state(layer)
    for _, name in ipairs(state.order) do
      if name == "weights" or #state.params[name].shape > 1 then blocks[#blocks + 1] = state.params[name].block end
    end
  end
  return blocks
end

---Removes units of a DenseMat or SparseMat, filters of a Conv2d or neurons of a Network: their weights and biases, and
---the weights of any layer that multiply only what is computed from them alone. An outgoing weight that also reads
---other values, as after a residual sum, stays. The layer keeps its shape.
---@param list gtrain.TensorLike|string[] Their numbers; for a Network, neurons as `grow` takes them.
---@return integer count Of the parameters that went.
function Layer:prune_units(list)
  local what = "prune_units"
  local state = layers.state(self, what)
  if state.graph then core.check_graph(state.graph, what) end
  local s, layer = state.synapses, edges.describe(state) --[[@as gtrain.layers.Edges]]
  if not layer then refuse(state, what) end
  local items, is_from_tensor = read_list(list, what .. ": the argument")
  local units, neurons, seen = {}, s and {}, {}
  for i = 1, #items do
    local unit = items[i]
    if s and neurons then
      neurons[i] = synapses.find(s, unit, what, is_from_tensor)
      unit = synapses.tables(s).unit_of[neurons[i]] or check.fail("%s: %s is an input", what, check.describe(unit))
    end
    unit = check.integer(unit, what .. ": each unit")
    check.that(unit <= layer.units, unit, what .. ": each unit", "at most " .. layer.units)
    if seen[unit] then check.fail("%s: %s is given twice", what, check.describe(items[i])) end
    units[i], seen[unit] = unit, true
  end
  local bias = state.params.bias
  return core.prune_units(state.graph, layer, units, neurons, bias and bias.block, matrices_of(state.graph))
end

return edges
