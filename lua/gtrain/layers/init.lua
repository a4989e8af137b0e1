-- What all layers share: their parameters, and how calling one joins it to a graph.
local check = require "gtrain.check"
local copy_of = require "gtrain.copy"
local core = require "gtrain.core"
local initializers = require "gtrain.layers.initializers"
local lists = require "gtrain.list"
local loss_scope = require "gtrain.loss_scope"

local layers = {}

---What is kept for each layer. Nodes are held as blocks of the graph, which stay true through edits.
---@class gtrain.layers.State
---@field kind string
---@field name? string
---@field call? fun(self: gtrain.layer, x: gtrain.Nodes, ...): any
---@field graph? gtrain.graph The one it was called in.
---@field home? gtrain.graph Where its parameters are: that graph, or before the first call one of its own.
---@field params table<string, { block: integer, shape: integer[] }>
---@field order string[] The names of its parameters.
---@field children integer[] The layers that it called, by their place in the graph.
---@field calls integer[] For each call that recorded them, the blocks of its sources and its units.
---@field origin { serial: integer, line: integer } When and where it was made.
---@field index? integer Its place in the graph.
---@field frozen? boolean Whether it was frozen as a whole, and not unfrozen since.
---@field unit_count? integer
---@field input_dim? integer
---@field output_shape? integer[]
---@field dense? table The options of a DenseMat or SparseMat.
---@field synapses? gtrain.layers.Synapses Of a Network.
---@field shown_call? integer The one whose units `layer:unit` gives, if it is not the first.

---A layer. Calling it on a list of nodes adds its block to their graph and gives a list of nodes. Calling it again in
---that graph reuses its parameters. An absent (pruned or never wired) entry is 0 in `get`, `grad` and `mask`.
---@class gtrain.layer
---@overload fun(x: gtrain.Nodes, ...: any): any
local Layer = {}
layers.Layer = Layer

local metatable = { __name = "gtrain.layer", __index = Layer }

---@param layer any
---@param what string
---@return gtrain.layers.State
function layers.state(layer, what)
  check.that(core.type_name(layer) == "gtrain.layer", layer, what .. ": self",
    "a layer (methods are called with a colon)")
  return core.state(layer)
end

---That of the tensors that it gives: its graph's, and float32 until it is in one.
---@param state gtrain.layers.State
---@param what string
---@return string
function layers.dtype(state, what) return state.graph and core.dtype(state.graph, what) or "float32" end

---A layer that has not been called. `fields` has at least its kind and its call.
---@param fields table
---@return gtrain.layer
function layers.new(fields)
  check.optional(fields.name, ("gt.%s: name"):format(fields.kind), "string")
  for _, list in ipairs { "params", "order", "children", "calls" } do fields[list] = fields[list] or {} end
  fields.origin = loss_scope.origin()
  return core.userdata(metatable, fields)
end

---The same layer in a copy of its graph.
---@param layer gtrain.layer
---@param g gtrain.graph
---@return gtrain.layer
function layers.copy(layer, g)
  local fields = copy_of(core.state(layer))
  for _, list in ipairs { "params", "order", "children", "calls" } do fields[list] = copy_of(fields[list]) end
  fields.graph, fields.home = g, g
  return layers.new(fields)
end

---Makes a layer that has its name the graph's last one.
---@param layer gtrain.layer
---@param g gtrain.graph
function layers.enlist(layer, g)
  local state = core.state(g)
  state.layers[#state.layers + 1] = layer
  state.layers_by_name[core.state(layer).name] = layer
end

local transaction_metatable = {}

function transaction_metatable.__close(transaction)
  local undo = transaction.undo
  while not transaction.done and #undo > transaction.mark do table.remove(undo)() end
  if not transaction.outermost then return end
  transaction.state.undo, transaction.state.idle_transaction = nil, #undo == 0 and transaction or nil
end

---A value to close. Unless its `done` is set by then, the layers called meanwhile become as they were.
---@param g gtrain.graph
---@return { done: boolean? }
function layers.transaction(g)
  local state = core.state(g)
  local outermost, idle = not state.undo, state.idle_transaction
  if outermost and idle then -- a loss that is made inside a loop opens one at every step
    state.undo, idle.done = idle.undo, false
    return idle
  end
  state.undo = state.undo or {}
  local transaction = { state = state, undo = state.undo, mark = #state.undo, outermost = outermost, done = false }
  return setmetatable(transaction, transaction_metatable)
end

local function truncate(list, length)
  for i = #list, length + 1, -1 do list[i] = nil end
end

-- A call only adds to the lists. Copying them would make many calls of one layer take quadratic time.
local function remember(state, g)
  local before, graph_state = copy_of(state), core.state(g)
  local order, children, calls, count = #state.order, #state.children, #state.calls, #graph_state.layers
  if not state.graph then before.params = copy_of(state.params) end -- joining moves them
  table.insert(graph_state.undo, function()
    local joined = graph_state.layers[count + 1]
    if joined then graph_state.layers[count + 1], graph_state.layers_by_name[joined:name()] = nil, nil end
    for key in pairs(state) do state[key] = nil end
    for key, value in pairs(before) do state[key] = value end
    for i = order + 1, #state.order do state.params[state.order[i]] = nil end
    truncate(state.order, order)
    truncate(state.children, children)
    truncate(state.calls, calls)
  end)
end

local function join(layer, state, g)
  local index, taken = #core.state(g).layers + 1, core.state(g).layers_by_name
  if taken[state.name] then check.fail("the graph already has a layer named %q", state.name) end
  local number = index
  while not state.name do
    local name = ("%s_%d"):format(state.kind:lower(), number)
    state.name, number = not taken[name] and name or nil, number + 1
  end
  for _, name in ipairs(state.order) do
    local param = state.params[name]
    state.params[name] = { block = core.copy_parameters(g, state.home, param.block), shape = param.shape }
  end
  state.graph, state.home, state.index = g, g, index
  layers.enlist(layer, g)
end

local function adopt(caller, child)
  local parent = caller.layer
  if not caller.adopted then
    caller.adopted = {}
    for _, index in ipairs(parent.children) do caller.adopted[index] = true end
  end
  if child.index <= parent.index or caller.adopted[child.index] then return end
  caller.adopted[child.index] = true
  table.insert(parent.children, child.index)
end

local function check_list_shape(shape, what)
  check.that(type(shape) == "table", shape, what, "a list of sizes")
  return (layers.check_shape(shape, what))
end

local call_metatable = { __close = function(call) call.state.caller = call.outer end }

-- A file has a layer's nodes, but neither its code nor, except for a dense one, its options.
local function refuse_loaded(state)
  local which = state.kind == "layer" and "a layer written in Lua"
    or state.dense and "a layer with a custom activation" or ("a layer of the kind %s"):format(state.kind)
  check.fail("%s: %s cannot be called after loading; only DenseMat and SparseMat with a built-in activation can",
    state.name, which)
end

function metatable.__call(layer, x, ...)
  local state = core.state(layer)
  local what = layer:name()
  if not state.call then refuse_loaded(state) end
  local g = core.graph_of(x, what) or state.graph
  if x.shape ~= nil then check_list_shape(x.shape, what .. ": the inputs' shape") end
  if #x == 0 then check.fail("%s: the list of inputs is empty", what) end
  if not g then check.fail("%s: its inputs are all numbers, so there is no graph to add to", what) end
  if state.graph and state.graph ~= g then
    check.fail("%s: the layer belongs to another graph; make a new one, or use g:clone()", what)
  end
  local graph_state = core.check_graph(g, what)
  local earlier = not state.graph and loss_scope.earlier_layer(g, state, #x)
  if earlier then
    earlier.call, earlier.dense, state = state.call, state.dense, earlier
    debug.setuservalue(layer, earlier)
  end
  local transaction <close> = layers.transaction(g)
  remember(state, g)
  if not state.graph then join(layer, state, g) end
  loss_scope.note_call(graph_state, state)
  local call <close> = setmetatable({ layer = state, state = graph_state, outer = graph_state.caller }, call_metatable)
  graph_state.caller = call

  local mark = not call.outer and loss_scope.before_call(g)
  local results = table.pack(state.call(layer, lists.adopt(x), ...))
  if mark then loss_scope.after_call(g, mark) end
  local y = results[1]
  check.that(type(y) == "table", y, state.name .. ": the result of call", "a list of nodes")
  if (core.graph_of(y, state.name) or g) ~= g then check.fail("%s: call gave nodes of another graph", state.name) end
  state.output_shape = y.shape and check_list_shape(y.shape, state.name .. ": the result's shape") or { #y }
  if call.outer then adopt(call.outer, state) end
  lists.adopt(y)
  transaction.done = true
  return table.unpack(results, 1, results.n)
end

function metatable.__tostring(layer)
  local state, parts = core.state(layer), {}
  for i, name in ipairs(state.order) do parts[i] = name .. " " .. table.concat(state.params[name].shape, " x ") end
  return ("gtrain.layer %s%s%s"):format(state.kind, state.name and (" %q"):format(state.name) or "",
    #parts > 0 and ": " .. table.concat(parts, ", ") or "")
end

layers.check_shape = lists.check_shape

---Adds a block of parameters where the layer keeps them.
---@param state gtrain.layers.State
---@param name string
---@param shape integer[]
---@param values gtrain.tensor
---@param pattern? gtrain.tensor The entries that exist, as ascending pairs (i, j) in a matrix `width` wide.
---@param width? integer
function layers.add_parameters(state, name, shape, values, pattern, width)
  local _, size = layers.check_shape(shape, name)
  local block = core.add_parameters(state.home, state.name or state.kind, size, values, pattern, width)
  state.order[#state.order + 1] = name -- first, since undoing a call finds its parameters here
  state.params[name] = { block = block, shape = shape }
end

local function nest(g, block, shape, depth, offset)
  local lazy = depth == #shape and core.block_list(g, block, offset * shape[depth] + 1, shape[depth])
  if lazy then return lazy end
  local list = {}
  for i = 1, shape[depth] do
    local position = offset * shape[depth] + i
    list[i] = depth < #shape and nest(g, block, shape, depth + 1, position - 1)
      or core.block_node(g, block, position) or 0
  end
  return depth == #shape and lists.adopt(list) or list
end

-- A body that fails takes its nodes back, so a layer whose call began before it must forget them too.
local function remember_in_body(state)
  local body = core.state(state.graph).body
  if not body then return end
  remember(state, state.graph)
  body.called[state] = true
end

---As `layer:param`, but gives the parameter's block and shape, and so makes no handle for an entry.
---@param layer gtrain.layer
---@param name string
---@param shape gtrain.Shape
---@param initializer? gtrain.Initializer
---@return integer block
---@return integer[] shape
function layers.param_block(layer, name, shape, initializer)
  local state = layers.state(layer, "param")
  if not state.graph then check.fail "param: a layer makes its parameters inside its call" end
  check.type(name, "param: the name", "string")
  local what = ("%s: param %q"):format(state.name, name)
  local sizes, count = layers.check_shape(shape, what .. ": the shape")
  if not state.params[name] then
    core.reserve(state.graph, what, count, count, count / math.min(sizes[#sizes], lists.IDS_A_HANDLE))
    remember_in_body(state)
    local values, pattern = initializers.draw(initializer, sizes, what, core.dtype(state.graph))
    layers.add_parameters(state, name, sizes, values, pattern, count)
  end
  local made, asked = table.concat(state.params[name].shape, " x "), table.concat(sizes, " x ")
  if made ~= asked then check.fail("%s was made as %s, but this call needs %s", what, made, asked) end
  return state.params[name].block, sizes
end

---For a layer's `call`: nested lists of parameter nodes, made at the first call. An absent entry is the number 0.
---@param name string
---@param shape gtrain.Shape
---@param initializer? gtrain.Initializer "he" by default.
---@return table
function Layer:param(name, shape, initializer)
  local block, sizes = layers.param_block(self, name, shape, initializer)
  return nest(core.state(self).graph, block, sizes, 1, 0)
end

---As `layer:record_units`, for the built-in layers. With `has_gaps`, false stands for an absent node.
---@param state gtrain.layers.State
---@param units (gtrain.node|false)[]
---@param sources (gtrain.node|false)[]|integer Or their block, if that is the graph's last.
---@param has_gaps? boolean
function layers.record_call(state, units, sources, has_gaps)
  remember_in_body(state)
  local g = state.graph --[[@as gtrain.graph]]
  if type(sources) == "table" then sources = core.add_block(g, "sources", sources, has_gaps) end
  local blocks = { sources, core.add_block(g, "units", units, has_gaps) }
  table.move(blocks, 1, 2, #state.calls + 1, state.calls)
  state.unit_count = state.unit_count or #units
end

---For a layer's `call`: records its units before their activation, for `layer:unit`. They keep their ids when pruned.
---@param units gtrain.node[]
---@param sources? gtrain.node[]
function Layer:record_units(units, sources)
  local state = layers.state(self, "record_units")
  if not state.graph then check.fail "record_units: a layer records its units inside its call" end
  layers.record_call(state, units, check.type(sources or {}, "record_units: the sources", "table"))
end

---Its name: the one it was given, else its kind and, once called, its place in the graph.
---@return string
function Layer:name()
  local state = layers.state(self, "name")
  return state.name or state.kind
end

---The names of its parameters.
---@return string[]
function Layer:names() return copy_of(layers.state(self, "names").order) end

local function find(layer, name, what)
  local state = layers.state(layer, what)
  if #state.order == 0 then
    check.fail("%s: the layer %s has no parameters%s", what, layer:name(),
      state.graph and "" or " yet; call or build it")
  end
  return state.home, check.choice(name, what, state.params)
end

---@class gtrain.ParameterOptions
---@field sparse? boolean A vector with a value for each entry that exists, in order: for "weights", that of `edges`.

-- Gives the shape of the values, and whether they are sparse.
local function layout(home, param, options, what)
  options = check.options(options, what, { "sparse" })
  if not check.optional(options.sparse, what .. ": sparse", "boolean") then return param.shape, false end
  return { core.block_count(home, param.block) }, true
end

local function read(layer, name, what, options)
  local home, param = find(layer, name, what)
  local shape, is_sparse = layout(home, param, options, what)
  return core.read_block(home, param.block, shape, what, is_sparse, layers.dtype(core.state(layer), what))
end

---A copy of a parameter's values.
---@param name string
---@param options? gtrain.ParameterOptions
---@return gtrain.tensor
function Layer:get(name, options) return read(self, name, "get", options) end

---A copy of a parameter's gradients, from the last `backward`.
---@param name string
---@param options? gtrain.ParameterOptions
---@return gtrain.tensor
function Layer:grad(name, options) return read(self, name, "grad", options) end

---1 for each entry that exists, else 0.
---@param name string
---@return gtrain.tensor
function Layer:mask(name) return read(self, name, "mask") end

---Sets a parameter's values. Those of absent entries are ignored.
---@param name string
---@param values gtrain.TensorLike Of the parameter's shape.
---@param options? gtrain.ParameterOptions
function Layer:set(name, values, options)
  local home, param = find(self, name, "set")
  local tensor = core.type_name(values) == "gtrain.tensor" and values
    or core.tensor(values, { dtype = core.dtype(home, "set") }) --[[@as gtrain.tensor]]
  -- The call that gives the values may have further results.
  local shape, is_sparse = layout(home, param, type(options) == "table" and options or nil, "set")
  local expected, given = table.concat(shape, " x "), table.concat(tensor:shape(), " x ")
  if given ~= expected then
    local size = (is_sparse and "has %s entries" or "is %s"):format(expected)
    check.fail("set: %q %s, but the values are %s", name, size, given)
  end
  core.write_block(home, param.block, tensor, is_sparse)
end

---One entry of a parameter, or nil if it is absent.
---@param name string
---@param ... integer An index for each dimension.
---@return gtrain.node
function Layer:node(name, ...)
  local home, param = find(self, name, "node")
  if not core.state(self).graph then check.fail("node: the layer %s is not in a graph yet", self:name()) end
  local position, indices = 0, { ... }
  if #indices ~= #param.shape then check.fail("node: %q takes %d indices, got %d", name, #param.shape, #indices) end
  for dimension, size in ipairs(param.shape) do
    local index = math.type(indices[dimension]) and math.tointeger(indices[dimension])
    if not index or index < 1 or index > size then
      check.fail("node: index %d of %q must be from 1 to %d, got %s", dimension, name, size,
        check.describe(indices[dimension]))
    end
    position = position * size + index - 1
  end
  return core.block_node(home, param.block, position + 1) --[[@as gtrain.node]]
end

---Unit `j` before its activation, in the layer's first call. nil once `compact` has dropped it, which for a layer that
---can `grow` it does only when that whole call feeds nothing.
---@param j integer
---@return gtrain.node?
function Layer:unit(j)
  local state = layers.state(self, "unit")
  if #state.calls == 0 then
    check.fail("unit: the layer %s %s", self:name(), state.graph and "has no units" or "is not in a graph yet")
  end
  j = check.integer(j, "unit: the index")
  check.that(j <= state.unit_count, j, "unit: the index", "at most " .. state.unit_count)
  return core.block_node(state.graph, state.calls[2 * (state.shown_call or 1)], j)
end

---A layer written in Lua. `call` gets the layer and a list of nodes, and gives a list of nodes.
---@param options { name?: string, call: fun(self: gtrain.layer, x: gtrain.node[], ...: any): any }
---@return gtrain.layer
function layers.custom(options)
  options = check.options(options, "gt.layer", { "name", "call" })
  check.type(options.call, "gt.layer: call", "function")
  return layers.new { kind = "layer", name = options.name, call = options.call }
end

return layers
