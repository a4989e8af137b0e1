-- Edits. Each takes effect at the next run; one that is refused leaves the graph as it was.
local check = require "gtrain.check"
local core = require "gtrain.core"

---@class gtrain.graph
local Graph = require "gtrain.graph.class"

local function is_node(value) return core.type_name(value) == "gtrain.node" end

local function own_layer(g, layer, what)
  if type(layer) == "string" or type(layer) == "number" then layer = g:layer(layer) end
  local state = core.state(check.type(layer, what .. ": each layer", "gtrain.layer"))
  if state.graph ~= g then check.fail("%s: the layer %s is not in this graph", what, layer:name()) end
  return state
end

local function prune_smallest(g, options)
  check.options(options, "prune", { "fraction", "layers" })
  local fraction, blocks = check.number(options.fraction, "prune: fraction", 0, 1), {}
  for _, layer in ipairs(check.optional(options.layers, "prune: layers", "table") or g:layers()) do
    local state = own_layer(g, layer, "prune")
    if state.params.weights then
      blocks[#blocks + 1] = state.params.weights.block
    elseif options.layers then
      check.fail('prune: the layer %s has no "weights"', state.name)
    end
  end
  if #blocks == 0 then check.fail 'prune: there is no layer with "weights"; pass the parameters to remove instead' end
  return core.prune_smallest(g, blocks, fraction)
end

---Removes parameters, as if they were 0, with the products and adds that served them. `{ fraction = }` takes that
---share of the layers' remaining "weights", smallest magnitude first, over all layers or `layers = { ... }`.
---@param what gtrain.node|gtrain.node[]|{ fraction: number, layers?: (gtrain.layer|string|integer)[] }
---@return integer count
function Graph:prune(what, ...)
  core.check_graph(self, "prune")
  check.one_list("prune", what, ...)
  if type(what) == "table" and #what == 0 and next(what) ~= nil then return prune_smallest(self, what) end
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
    local fits = is_node(item) or core.type_name(item) == "gtrain.layer"
    check.that(fits, item, name .. ": each item", "a node or a layer")
    if is_node(item) then nodes[#nodes + 1] = item else add_layer(item) end
  end
  core.set_frozen(g, nodes, blocks, frozen)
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
function Graph:replace(old, new) core.replace(self, (pairs_of("replace", 2, old, new))) end

---`target` gains the term `weight * source`, and its handle means the new sum. Also takes one list of
---`{ source, target, weight }`, and then gives a list.
---@param source gtrain.Scalar|gtrain.Scalar[][]
---@param target? gtrain.node
---@param weight? number 0 by default.
---@return any parameter The new weight.
function Graph:connect(source, target, weight)
  local ends, lists = pairs_of("connect", 1, source, target, weight)
  local weights = {}
  for i, list in ipairs(lists) do weights[i] = list[3] == nil and 0 or check.number(list[3], "connect: the weight") end
  local parameters = core.connect(self, ends, weights)
  return type(source) == "table" and parameters or parameters[1]
end

---Drops every node that is not live, an input or a layer's remaining parameter, and renumbers. Layers and optimizers
---stay valid; older node handles raise. A unit that no output depends on goes too, so `grow` cannot reach it again.
function Graph:compact() core.compact(self) end
