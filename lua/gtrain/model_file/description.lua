-- What lua/gtrain keeps for a graph, as the plain data of a model file, and back.
--
-- In the JSON, blocks and layers count from 1. A number that is not finite is {"$float": "nan"} (or "inf", "-inf"), and
-- a string that is not UTF-8 or holds a zero byte is {"$bytes": "HEX"}.
--
--   layers        For each: `name`, `kind`, `parameters` (each a `name`, `block` and `shape`), `children` (the later
--                 layers that it called) and `calls` (a block of sources and one of units for each call). Where they
--                 apply: `frozen`, `unit_count`, `input_dim`, `output_shape`, and `dense` with the `activation` of a
--                 DenseMat or SparseMat ("custom" for a function). A Conv2d's sources are what each weight of a filter
--                 reads at each position. A Network has a call for each step, `shown_call` for the one that `unit`
--                 reads, and `synapses`: the neurons' `names`, the neuron of each of its `units`, `from` and `to` for
--                 each weight, how many of those were `declared`, and `is_recurrent`.
--   names         The `name` and `block` of each named parameter.
--   encoding      The data set's gtrain.Encoding, if there was one.
--   loss          The `kind` of the loss that was fitted last, with its options by name. A custom loss has only the
--                 kind "custom".
--   output_steps  The first dimension of the outputs, if their shape is { steps, width }.
--   output_shape  Their shape, if it has more dimensions.
--   loss_owns     What the last custom loss made for itself: `params` gives a node's id (0 once pruned) and `layers` a
--                 layer's position, each by the line or name that makes it.
local activations = require "gtrain.layers.activations"
local copy_of = require "gtrain.copy"
local core = require "gtrain.core"
local dense = require "gtrain.layers.dense"
local layers = require "gtrain.layers"
local lists = require "gtrain.list"
local loss_scope = require "gtrain.loss_scope"
local losses = require "gtrain.loss"

local description = {}

local function is_count(value) return math.type(value) == "integer" and value >= 0 end

local function is_size(value) return is_count(value) and value >= 1 end

local function is_table(value) return type(value) == "table" end

---Whether the value is a list, without holes or names, whose items all pass.
---@param list any
---@param accepts fun(item: any, index: integer): any
---@return boolean
function description.is_list_of(list, accepts)
  if not is_table(list) then return false end
  local count = 0
  for _ in pairs(list) do count = count + 1 end
  for i = 1, count do
    if not accepts(list[i], i) then return false end
  end
  return true
end

local is_list_of = description.is_list_of

local function describe_layer(state)
  local parameters, activation = {}, state.dense and state.dense.activation
  for i, name in ipairs(state.order) do
    parameters[i] = { name = name, block = state.params[name].block, shape = state.params[name].shape }
  end
  return {
    name = state.name,
    kind = state.kind,
    parameters = parameters,
    children = state.children,
    calls = state.calls,
    frozen = state.frozen,
    unit_count = state.unit_count,
    input_dim = state.input_dim,
    output_shape = state.output_shape,
    synapses = state.synapses,
    shown_call = state.shown_call,
    dense = state.dense and {
      activation = (type(activation) == "function" or not state.call) and "custom" or activation,
    },
  }
end

local function describe_loss(owner)
  if losses.last_is_custom(owner) then return { kind = "custom" } end
  local state = owner.last_loss and core.state(owner.last_loss)
  if not state then return nil end
  local plain = copy_of(state)
  for _, key in ipairs { "class_weights", "pos_weight" } do plain[key] = state[key] and state[key]:totable() end
  return plain
end

---@param g gtrain.graph
---@return table
function description.of(g)
  local state, all, names = core.state(g), {}, {}
  for i, layer in ipairs(state.layers) do all[i] = describe_layer(core.state(layer)) end
  for name, block in pairs(state.names) do names[#names + 1] = { name = name, block = block } end
  table.sort(names, function(a, b) return a.block < b.block end)
  local shape = state.output_shape
  return {
    layers = all, names = names, encoding = state.encoding, loss = describe_loss(state),
    loss_owns = loss_scope.describe_last(g), output_steps = lists.steps(shape),
    output_shape = shape and #shape > 2 and shape or nil,
  }
end

-- False if it does not fit the graph.
local function output_shape_of(saved, g)
  local shape, steps, count = saved.output_shape, saved.output_steps, core.sizes(g).outputs
  if steps ~= nil then shape = is_size(steps) and { steps, count // steps } end
  if shape == nil then return nil end
  return is_list_of(shape, is_size) and #shape > 1 and select(2, lists.check_shape(shape, "shape")) == count and shape
end

local function is_named_list(list, accepts)
  local taken = {}
  return is_list_of(list, function(item, i)
    if not is_table(item) or type(item.name) ~= "string" or taken[item.name] then return false end
    taken[item.name] = true
    return accepts(item, i)
  end)
end

local function is_parameter(g, parameter)
  local kind, size = core.describe_block(g, parameter.block)
  return kind == "parameters" and is_list_of(parameter.shape, is_size) and #parameter.shape > 0
    and select(2, layers.check_shape(parameter.shape, "shape")) == size
end

local function are_calls(g, layer)
  local function fits(block, i) return core.describe_block(g, block) == (i % 2 == 1 and "sources" or "units") end
  return is_list_of(layer.calls, fits) and #layer.calls % 2 == 0 and (#layer.calls == 0 or is_count(layer.unit_count))
end

local function is_dense(layer)
  local shapes = {}
  for _, parameter in ipairs(layer.parameters) do shapes[parameter.name] = parameter.shape end
  local weights, bias = shapes.weights, shapes.bias
  return is_table(layer.dense) and (layer.dense.activation == nil or type(layer.dense.activation) == "string")
    and weights and #weights == 2 and weights[1] == layer.input_dim
    and (not bias or #bias == 1 and bias[1] == weights[2])
end

local function are_synapses(layer)
  local s, is_named = layer.synapses, {}
  local function is_new_name(name)
    if not (type(name) == "string" or type(name) == "number" and name == name) or is_named[name] then return false end
    is_named[name] = true
    return true
  end
  local function is_neuron(number) return is_size(number) and number <= #s.names end
  local function are_neurons(list) return is_list_of(list, is_neuron) end
  if not (is_table(s) and is_list_of(s.names, is_new_name) and are_neurons(s.from)) then return false end
  local shape = {}
  for _, parameter in ipairs(layer.parameters) do shape = parameter.name == "weights" and parameter.shape or shape end
  return #shape == 1 and shape[1] == #s.from and are_neurons(s.units) and are_neurons(s.to) and #s.to == #s.from
    and is_count(s.declared) and s.declared <= #s.from and type(s.is_recurrent) == "boolean"
end

local function is_layer(g, layer, index, count)
  return type(layer.kind) == "string"
    and is_named_list(layer.parameters, function(parameter) return is_parameter(g, parameter) end)
    and is_list_of(layer.children, function(child) return is_size(child) and child > index and child <= count end)
    and are_calls(g, layer)
    and (layer.input_dim == nil or is_count(layer.input_dim))
    and (layer.output_shape == nil or is_list_of(layer.output_shape, is_count))
    and (layer.shown_call == nil or is_size(layer.shown_call) and layer.shown_call <= #layer.calls // 2)
    and (layer.synapses == nil or are_synapses(layer))
    and (layer.dense == nil or is_dense(layer))
end

local function make_loss(saved)
  local make = is_table(saved) and saved.kind ~= "custom" and losses.makers[saved.kind]
  if not make then return nil end
  local made, loss = pcall(make, {
    delta = saved.delta, class_weights = saved.class_weights, label_smoothing = saved.label_smoothing,
    ignore = saved.ignore, pos_weight = saved.pos_weight,
  })
  return made and loss or nil
end

---What in a description read from a file does not fit the graph, if anything.
---@param saved any
---@param g gtrain.graph
---@return string?
function description.flaw(saved, g)
  if not is_table(saved) then return "description" end
  if not is_named_list(saved.layers, function(layer, i) return is_layer(g, layer, i, #saved.layers) end) then
    return "list of layers"
  end
  if not is_named_list(saved.names, function(entry) return core.describe_block(g, entry.block) == "names" end) then
    return "list of named parameters"
  end
  if saved.encoding ~= nil and not is_table(saved.encoding) then return "column encoding" end
  if saved.loss ~= nil and not is_table(saved.loss) then return "loss" end
  if output_shape_of(saved, g) == false then return "shape of the outputs" end
  if saved.loss_owns ~= nil and not pcall(loss_scope.restore, saved.loss_owns, g) then
    return "list of a loss's parameters"
  end
end

local function restore_layer(state, saved, g, index)
  state.graph, state.home, state.index, state.params, state.order = g, g, index, {}, {}
  for i, parameter in ipairs(saved.parameters) do
    state.order[i], state.params[parameter.name] = parameter.name, { block = parameter.block, shape = parameter.shape }
  end
  state.children, state.calls, state.unit_count = saved.children, saved.calls, saved.unit_count
  state.input_dim, state.output_shape, state.frozen = saved.input_dim, saved.output_shape, saved.frozen == true or nil
  state.synapses, state.shown_call = saved.synapses or state.synapses, saved.shown_call
  if saved.dense and not state.dense then
    local activation = saved.dense.activation
    state.dense = { units = state.params.weights.shape[2], bias = state.params.bias ~= nil, activation = activation }
    state.call = pcall(activations.resolve, activation, "activation") and dense.call or nil
  end
end

local function detach_layer(state)
  state.graph, state.home, state.index, state.unit_count, state.output_shape = nil, nil, nil, nil, nil
  state.params, state.order, state.children, state.calls, state.shown_call = {}, {}, {}, {}, nil
end

---Gives the graph the layers, names, encoding and loss of a description without a flaw. A layer that it already has
---by that name and kind stays the same object, and keeps its code.
---@param saved table
---@param g gtrain.graph
function description.restore(saved, g)
  local state = core.state(g)
  local held = state.layers_by_name
  for _, layer in ipairs(state.layers) do detach_layer(core.state(layer)) end
  state.layers, state.layers_by_name, state.names = {}, {}, {}
  for i, entry in ipairs(saved.layers) do
    local layer = held[entry.name]
    if not layer or core.state(layer).kind ~= entry.kind then
      layer = layers.new { kind = entry.kind, name = entry.name }
    end
    restore_layer(core.state(layer), entry, g, i)
    layers.enlist(layer, g)
  end
  for _, entry in ipairs(saved.names) do state.names[entry.name] = entry.block end
  state.last_owned, state.loaded_owned = nil, saved.loss_owns and loss_scope.restore(saved.loss_owns, g)
  state.output_shape = output_shape_of(saved, g)
  -- A loss that only a later version knows leaves the graph usable.
  state.encoding, state.last_loss = saved.encoding, make_loss(saved.loss)
  state.lacks_custom_loss = saved.loss and saved.loss.kind == "custom"
end

return description
