-- Edits. Each takes effect at the next run; one that is refused leaves the graph as it was.
local check = require "gtrain.check"
local core = require "gtrain.core"
local entries = require "gtrain.layers.entries"
local held_nodes = require "gtrain.held_nodes"
local loss_scope = require "gtrain.loss_scope"

---@class gtrain.graph
local Graph = require "gtrain.graph.class"

local function is_node(value) return core.type_name(value) == "gtrain.node" end

local function own_layer(g, layer, what)
  if type(layer) == "string" or type(layer) == "number" then layer = g:layer(layer) end
  local state = core.state(check.type(layer, what .. ": each layer", "gtrain.layer"))
  if state.graph ~= g then check.fail("%s: the layer %s is not in this graph", what, layer:name()) end
  return state
end

local function score(g, state, scores)
  local values = scores(g:layer(state.index))
  local what = ("prune: the scores of the layer %s"):format(state.name)
  check.that(type(values) == "table" or core.type_name(values) == "gtrain.tensor", values, what, "a tensor or a list")
  values = core.tensor(values, { dtype = "float64", device = "cpu" })
  local shape, count = values:shape(), core.block_count(g, state.params.weights.block)
  if #shape ~= 1 or shape[1] ~= count then
    check.fail("%s must be one for each of its %d edges, got %s", what, count, table.concat(shape, " x "))
  end
  return values
end

local function prune_weakest(g, options)
  check.options(options, "prune", { "fraction", "count", "layers", "scores" })
  if (options.fraction == nil) == (options.count == nil) then check.fail "prune: give either a fraction or a count" end
  local fraction = options.fraction ~= nil and check.number(options.fraction, "prune: fraction", 0, 1) or nil
  local count = options.count ~= nil and check.integer(options.count, "prune: count", 0) or nil
  local states, blocks, scores = {}, {}, check.optional(options.scores, "prune: scores", "function") and {}
  for _, layer in ipairs(check.optional(options.layers, "prune: layers", "table") or g:layers()) do
    local state = own_layer(g, layer, "prune")
    if state.params.weights then
      states[#states + 1], blocks[#blocks + 1] = state, state.params.weights.block
    elseif options.layers then
      check.fail('prune: the layer %s has no "weights"', state.name)
    end
  end
  if #blocks == 0 then check.fail 'prune: there is no layer with "weights"; pass the parameters to remove instead' end
  for i, state in ipairs(scores and states or {}) do scores[i] = score(g, state, options.scores) end
  return core.prune_weakest(g, blocks, fraction, count, scores, held_nodes.outputs(g))
end

---Give a fraction or a count.
---@class gtrain.PruneOptions
---@field fraction? number A share of the "weights" that reach an output of the graph or of a view.
---@field count? integer That many of them, or all if there are fewer.
---@field layers? (gtrain.layer|string|integer)[] All by default. Their weights are ranked together.
---@field scores? fun(layer: gtrain.layer): gtrain.TensorLike One for each of `layer:edges()`. By default, magnitudes.
---  Among equal scores, the earlier layer or edge goes first. Tied weights take their largest score.

---Removes parameters, as if they were 0, with the products and adds that served them and any function that `replace`
---put in between. Given options, it takes the weights with the lowest scores. A shared weight is removed from every
---position and call. After `g:replace(w, f(w))` a weight is ranked by `f(w)`, or by `w` if `f` depends on the inputs.
---@param what gtrain.node|gtrain.node[]|gtrain.PruneOptions
---@return integer count
function Graph:prune(what, ...)
  core.check_graph(self, "prune")
  check.one_list("prune", what, ...)
  if type(what) == "table" and #what == 0 and next(what) ~= nil then return prune_weakest(self, what) end
  return core.prune(self, is_node(what) and { what } or what)
end

local function set_frozen(g, frozen, name, what, ...)
  core.check_graph(g, name)
  check.one_list(name, what, ...)
  local nodes, blocks, seen = {}, {}, {}
  local function add_layer(layer)
    local state = own_layer(g, layer, name)
    if seen[state] then return end
    seen[state] = true
    for _, param in pairs(state.params) do blocks[#blocks + 1] = param.block end
    for _, index in ipairs(state.children) do add_layer(index) end
  end
  local items = type(what) == "table" and what or { what or false }
  for i = 1, #items do
    local item = items[i]
    local kind = core.type_name(item)
    if kind == "gtrain.node" then
      nodes[#nodes + 1] = item
    elseif kind == "gtrain.layer" then
      add_layer(item)
    else
      check.that(false, item, name .. ": each item", "a node or a layer")
    end
  end
  core.set_frozen(g, nodes, blocks, frozen)
  for state in pairs(seen) do state.frozen = frozen or nil end
end

---Keeps parameters as they are during training, untouched by momentum and decay. A layer includes those it calls.
---@param what gtrain.node|gtrain.layer|(gtrain.node|gtrain.layer)[]
function Graph:freeze(what, ...) set_frozen(self, true, "freeze", what, ...) end

---Makes frozen parameters trainable again.
---@param what gtrain.node|gtrain.layer|(gtrain.node|gtrain.layer)[]
function Graph:unfreeze(what, ...) set_frozen(self, false, "unfreeze", what, ...) end

-- Takes the arguments of one edit or a list of such lists. Gives the lists, and the first two of each in one list.
local function pairs_of(what, may_be_number, first, ...)
  local lists, flat = type(first) == "table" and first or { { first, ... } }, {}
  for i, list in ipairs(lists) do
    check.that(type(list) == "table", list, ("%s: item %d"):format(what, i), "a list of arguments")
    for k = 1, 2 do
      local fits = is_node(list[k]) or (k == may_be_number and type(list[k]) == "number")
      if not fits then check.that(false, list[k], ("%s: argument %d"):format(what, k), "a node") end
      flat[2 * i - 2 + k] = list[k]
    end
  end
  return flat, lists
end

---Parameter `b` becomes `a`: its handle and its layer's entry mean `a`. Also takes one list of `{ a, b }`.
---@param a gtrain.node|gtrain.node[][]
---@param b? gtrain.node
function Graph:tie(a, b) core.tie(self, (pairs_of("tie", nil, a, b))) end

---Readers of `old`, outputs included, read `new`, except those that `new` is computed from. Also takes one list of
---`{ old, new }`, applied in one pass.
---@param old gtrain.node|gtrain.Scalar[][]
---@param new? gtrain.Scalar
function Graph:replace(old, new)
  local replaced = pairs_of("replace", 2, old, new)
  core.replace(self, replaced)
  held_nodes.replace(self, replaced)
  loss_scope.replace(self, replaced)
end

---`target` gains the term `weight * source`, and its handle means the new sum. From a layer's source to its unit, where
---the layer has no such weight, the new one becomes that entry of "weights". It then applies in every call, position
---and time step, and trains even in a frozen layer. Also takes one list of `{ source, target, weight }`, and then gives
---a list.
---@param source gtrain.Scalar|gtrain.Scalar[][]
---@param target? gtrain.node
---@param weight? number 0 by default.
---@return any parameter The new weight.
function Graph:connect(source, target, weight)
  local ends, lists = pairs_of("connect", 1, source, target, weight)
  local weights = {}
  for i, list in ipairs(lists) do weights[i] = list[3] == nil and 0 or check.number(list[3], "connect: the weight") end
  local made, commits = entries.find(self, ends)
  local parameters = core.connect(self, ends, weights, made)
  for i = 1, #commits do commits[i]() end
  return type(source) == "table" and parameters or parameters[1]
end

---Drops the nodes that no output depends on, and renumbers. Inputs stay, as do the parameters of layers and custom
---losses, the ends of views, and the units that `grow` can reach. Layers, views and optimizers stay valid; older
---node handles raise.
function Graph:compact()
  core.check_graph(self, "compact")
  held_nodes.compact(self, function(nodes) return loss_scope.compact(self, nodes) end)
end
