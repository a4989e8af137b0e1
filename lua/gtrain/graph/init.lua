-- Making graphs, and the methods that build and inspect one.
local check = require "gtrain.check"
local core = require "gtrain.core"
local layers = require "gtrain.layers"
local lists = require "gtrain.list"
local loss_scope = require "gtrain.loss_scope"
local losses = require "gtrain.loss"
require "gtrain.graph.edit"
require "gtrain.graph.files"
require "gtrain.graph.report"
require "gtrain.graph.run"
require "gtrain.graph.view"

local graph = {}

---@class gtrain.graph
local Graph = require "gtrain.graph.class"

---@class gtrain.GraphOptions
---@field device? string The default device, unless given.
---@field engine? "lifted"|"scalar"|"reference" Fast (the default); node by node; or in float64 on the CPU.
---@field precision? "f32"|"tf32"|"bf16"|"f64" "f32" by default. "tf32" and "bf16" let matrix products round, where the
---  device can. "f64" makes values, parameters and gradients doubles.
---@field schedule? "auto"|"steps"|"tile"|"resident" How a GPU trains. One that does not fit gives way to the one
---  before it.

---What lua/gtrain keeps for each graph.
---@class (exact) gtrain.graph.State
---@field layers gtrain.layer[] In order of first call.
---@field layers_by_name table<string, gtrain.layer>
---@field names table<string, integer> The blocks of named parameters.
---@field idle_transaction? table Closed, and ready for reuse; likewise `idle_scope`.
---@field idle_scope? gtrain.loss.Scope
---@field custom_losses table<gtrain.loss, table> The nodes that they gave.
---@field owned_by table<function|gtrain.loss.Lineage, gtrain.loss.Owned> What custom losses have made, if anything.
---@field lineages? table<gtrain.bytecode.Reads, gtrain.loss.Lineage> By the code of those functions.
---@field formulas? table Of the custom losses that were built since the wiring last changed.
---@field held? table<gtrain.held_nodes.List, true>
---@field lookup_columns? table<string, integer[]> Where earlier lookups may have stored a list.
---@field loss_scope? gtrain.loss.Scope Of the custom loss that is being built.
---@field last_owned? gtrain.loss.Owned Of the last custom loss that owned anything.
---@field loaded_owned? gtrain.loss.Owned From its file, and not yet asked for by a loss.
---@field output_shape? integer[] Of outputs with several dimensions.
---@field last_loss? gtrain.loss
---@field lacks_custom_loss? boolean Without `last_loss`: whether a file or a clone has left a custom one behind.
---@field encoding? table
---@field pace? { work: string, steps: integer } How many steps the last fit gave the device in a call.
---@field checkpointed? { run: integer, generation: integer } Of the last checkpoint that it wrote or resumed.
---@field undo? function[] Takes back the layer calls in progress.
---@field body? gtrain.repeat.Body Of the innermost gt.map or gt.scan whose function is running.
---@field caller? { layer: gtrain.layers.State } The call that is running.

local WEAK_KEYS = { __mode = "k" }

local function initialise(g, options, what)
  local state = core.check_graph(g, what)
  state.layers, state.layers_by_name, state.names = {}, {}, {}
  state.custom_losses, state.owned_by = setmetatable({}, WEAK_KEYS), setmetatable({}, WEAK_KEYS)
  core.configure(g, options, what)
  return g
end

graph.initialise = initialise

---An empty graph.
---@param options? gtrain.GraphOptions
---@return gtrain.graph
function graph.new(options) return initialise(core.graph(), options, "gt.graph") end

---@class gtrain.Matrices
---@field conn gtrain.conn|gtrain.TensorLike N x N. Optional on the way in when `operands` is given.
---@field op_type gtrain.TensorLike N codes of `gt.ops`.
---@field param_index gtrain.TensorLike N indices into `param_values`, or -1.
---@field param_values gtrain.TensorLike The values of the const nodes.
---@field input_ids integer[]
---@field output_ids integer[]
---@field operands? gtrain.TensorLike N x 3: operand ids in order, 0 for none.
---@field trainable? gtrain.TensorLike 1 or 0 for each value. Without it, all are trainable.
---@field next_node_offset? integer Of a layer's block: N.

---Builds a graph from its matrices. Without `operands`, a two-operand op must be an add or a multiply with two or
---more feeders, and feeders past two become a chain of new nodes after the given ones. Without a `precision`, a
---float64 tensor of values makes it "f64".
---@param matrices gtrain.Matrices
---@param options? gtrain.GraphOptions
---@return gtrain.graph
function graph.from_matrices(matrices, options)
  local in_doubles = type(options) == "table" and options.precision == "f64"
  return initialise(core.from_matrices(matrices, in_doubles), options, "gt.from_matrices")
end

---A Conn matrix for `gt.from_matrices`, in memory that follows its number of edges.
---@param size integer N.
---@param edges gtrain.TensorLike Pairs `{ i, j }`: node `i` feeds node `j`.
---@return gtrain.conn
function graph.conn(size, edges) return core.conn(size, edges) end

---@class gtrain.SequentialOptions: gtrain.GraphOptions
---@field input_dim? integer May be left to the first layer.
---@field input_shape? integer[] In its place: `{ channels, height, width }` or `{ steps, width }`.
---@field [integer] gtrain.layer|fun(x: gtrain.Nodes): gtrain.Nodes

local function input_of(named, first)
  if named.input_dim and named.input_shape then check.fail "gt.sequential: give input_dim or input_shape, not both" end
  if named.input_dim then return check.integer(named.input_dim, "gt.sequential: input_dim") end
  local input = check.optional(named.input_shape, "gt.sequential: input_shape", "table")
    or core.type_name(first) == "gtrain.layer" and core.state(first).input_dim
  return input or check.fail "gt.sequential: give input_dim or input_shape, or input_dim to the first layer"
end

---A graph of layers in a row. A function from a list of nodes to another may stand for a layer.
---@param options gtrain.SequentialOptions
---@return gtrain.graph
function graph.sequential(options)
  local named, count = {}, 0
  for key, value in pairs(check.type(options, "gt.sequential: the argument", "table")) do
    if math.type(key) == "integer" and key > 0 then count = math.max(count, key) else named[key] = value end
  end
  check.options(named, "gt.sequential", { "input_dim", "input_shape", "device", "engine", "precision", "schedule" })
  if count == 0 then check.fail "gt.sequential: expected at least one layer" end
  for i = 1, count do
    local callable = type(options[i]) == "function" or core.type_name(options[i]) == "gtrain.layer"
    check.that(callable, options[i], ("gt.sequential: item %d"):format(i), "a layer")
  end
  local input = input_of(named, options[1])
  named.input_dim, named.input_shape = nil, nil
  local g = initialise(core.graph(), named, "gt.sequential")
  local calls <close> = layers.transaction(g)
  local x = g:input(input)
  for i = 1, count do x = options[i](x) end
  g:output(x)
  calls.done = true
  return g
end

---Changes the device, engine or precision, and keeps the parameters. From "f64" to another precision, they are rounded.
---@param options gtrain.GraphOptions
---@return gtrain.graph self
function Graph:configure(options)
  core.configure(self, options, "configure")
  return self
end

---The device, engine and precision that it runs with.
---@return gtrain.GraphOptions
function Graph:settings()
  local device, engine, precision, schedule = core.settings(self)
  return { device = device, engine = engine, precision = precision, schedule = schedule }
end

---Frees its memory. Any later use of it, its nodes or its layers raises.
function Graph:close() core.close(self) end

---An independent copy, with its layers and the same ids. Optimizers stay with the original.
---@param options? gtrain.GraphOptions
---@return gtrain.graph
function Graph:clone(options)
  local state = core.check_graph(self, "clone")
  local copy = initialise(core.clone(self), options, "clone")
  local copied = core.state(copy)
  for name, block in pairs(state.names) do copied.names[name] = block end
  for _, layer in ipairs(state.layers) do layers.enlist(layers.copy(layer, copy), copy) end
  loss_scope.copy(self, copy)
  copied.encoding, copied.output_shape = state.encoding, state.output_shape
  losses.copy_last(state, copied)
  return copy
end

---New input nodes, fed by the next columns of `x`. With a shape, the list carries it and is still flat.
---@param count integer|integer[]
---@return gtrain.list
function Graph:input(count, ...)
  check.one_list("input", count, ...)
  local shape, total
  if type(count) == "table" then
    shape, total = layers.check_shape(count, "input: the shape")
  else
    total = check.integer(count, "input: the count")
  end
  core.reserve(self, "input", total, 0, total / lists.IDS_A_HANDLE)
  core.add_leaves(self, "input", total, "input")
  local nodes = core.inputs(self, total)
  nodes.shape = shape
  return nodes
end

---The constants 1 to `count`.
---@param count integer
---@return gtrain.list
function Graph:range(count)
  local nodes, total = {}, check.integer(count, "range: the count")
  core.reserve(self, "range", total, total, total)
  for i = 1, total do nodes[i] = core.add_value(self, i, false) end
  return lists.adopt(nodes)
end

local function named_node(g, name)
  local block = core.check_graph(g, "node").names[name]
  return block and core.block_node(g, block, 1)
end

local function new_param(g, value, name)
  if name and named_node(g, name) then check.fail("param: there is already a parameter named %q", name) end
  local node = core.add_value(g, value, true)
  if name then
    local state = core.state(g)
    loss_scope.restore_if_body_fails(state, state.names, name)
    state.names[name] = core.add_block(g, "names", { node })
  end
  return node
end

---A trainable scalar.
---@param value number
---@param name? string For `g:node`.
---@return gtrain.node
function Graph:param(value, name)
  check.optional(name, "param: the name", "string")
  if not core.check_graph(self, "param").loss_scope then return new_param(self, value, name) end
  return loss_scope.param(self, value, name, function() return new_param(self, value, name) end)
end

---A fixed scalar.
---@param value number
---@return gtrain.node
function Graph:const(value) return core.add_value(self, value, false) end

---A node that is uniform in [0, 1), fresh for each row and each run or step.
---@return gtrain.node
function Graph:random() return core.node(self, core.add_leaves(self, "random", 1, "random")) end

---A node from the standard normal distribution, fresh for each row and each run or step.
---@return gtrain.node
function Graph:normal()
  local first = core.add_leaves(self, "random", 2, "normal")
  return core.normal(core.node(self, first), core.node(self, first + 1))
end

---A node that is 1 wherever gradients are taken (`fit`, `step`, `backward`, `trace` with a loss), and 0 otherwise.
---@return gtrain.node
function Graph:training() return core.node(self, core.add_leaves(self, "training", 1, "training")) end

---Sets the output columns. With the shape `{ steps, K }`, they are a sequence to "cross_entropy".
---@param nodes gtrain.Nodes|gtrain.node
---@return gtrain.graph self
function Graph:output(nodes, ...)
  check.one_list("output", nodes, ...)
  local shape = lists.output_shape(nodes)
  core.set_outputs(self, core.type_name(nodes) == "gtrain.node" and { nodes } or nodes)
  core.state(self).output_shape = shape
  return self
end

---The input nodes, by column.
---@return gtrain.list
function Graph:inputs() return core.inputs(self) end

---The output nodes, by column.
---@return gtrain.list
function Graph:outputs() return core.outputs(self) end

---The trainable parameters, in order of id.
---@return gtrain.list
function Graph:params() return core.params(self) end

---Finds a node by id, or a parameter by name.
---@param key integer|string
---@return gtrain.node
function Graph:node(key)
  if type(key) ~= "string" then return core.node(self, key) end
  local names = core.check_graph(self, "node").names
  if next(names) == nil then check.fail("node: unknown name '%s'; no parameter has a name", key) end
  check.choice(key, "node", names)
  return named_node(self, key) or check.fail("node: the parameter %q has been removed", key)
end

---The layers, nested ones too, in order of first call.
---@return gtrain.layer[]
function Graph:layers()
  local all = core.check_graph(self, "layers").layers
  return table.move(all, 1, #all, 1, {})
end

---Finds a layer by its place in `g:layers()`, or by name.
---@param key integer|string
---@return gtrain.layer
function Graph:layer(key)
  local all = core.check_graph(self, "layer").layers
  if #all == 0 then check.fail "layer: the graph has no layers" end
  if type(key) ~= "string" then
    return all[key] or check.fail("layer: expected a name or an index from 1 to %d, got %s", #all, check.describe(key))
  end
  return check.choice(key, "layer", core.state(self).layers_by_name)
end

---The whole graph as Conn and its sibling arrays. A frozen parameter shows as not trainable.
---@return gtrain.Matrices
function Graph:matrices()
  local expanded <close> = core.expanded(self, "matrices")
  return core.matrices(expanded)
end

---How the columns of the table that it was fitted on were encoded, if any. Later tables are matched to it.
---@return table?
function Graph:encoding() return core.check_graph(self, "encoding").encoding end

return graph
