-- The parameters and layers that a custom loss makes for itself. Its function runs again after each edit, and then
-- gets those of its earlier runs back, with their values and optimizer state. Each is known by the line that makes it,
-- and by how often that line has run. A model file keeps those of the last loss that had any, for the first loss that
-- asks for them after loading. They belong to the function and not to the loss, which may be made anew at each step,
-- and those with a name go from one function to the next.
local check = require "gtrain.check"
local core = require "gtrain.core"

local loss_scope = {}

---@class gtrain.loss.Owned
---@field params table<string, gtrain.node|false> False once it has been pruned. Also holds the readers from
---`loss_scope.replace`.
---@field layers table<string, integer> By their place in the graph.

---@class gtrain.loss.Scope
---@field owned gtrain.loss.Owned
---@field owner function Gets a new `owned` in place of NOTHING_OWNED, once there is something.
---@field visits table<string, integer>
---@field requests table[] This run's calls for a parameter without a name.
---@field restarted? { key: string, value: number }[] Those among them that are to start from another value.
---@field kept table<string, true> The keys of parameters that the function holds itself.
---@field called? table<gtrain.layers.State, true>
---@field earlier_nodes integer
---@field first_layer integer The serial number of the first layer that can be its own.
---@field state gtrain.graph.State
---@field outer? gtrain.loss.Scope

local OWN_SOURCE = debug.getinfo(1, "S").source:match "^(.*)loss_scope"

local REPLACED = " replaced" -- follows a parameter's key, for its reader

local layers_made = 0

local function by_owned() return setmetatable({}, { __mode = "k" }) end

local first_values = by_owned() -- of its parameters, by key
local is_inherited, is_shared = by_owned(), by_owned() -- one that is shared is copied before its function runs

---How often a function that took them over has given one of the parameters another first value.
---@type table<gtrain.loss.Owned, integer>
loss_scope.restarts = by_owned()

-- Counted from the start of its function, so that it holds in a checkpoint when the script changes elsewhere.
local function script_line()
  for level = 3, math.maxinteger do
    local frame = debug.getinfo(level, "Sl")
    if not frame then break end
    if frame.what ~= "C" and frame.source:sub(1, #OWN_SOURCE) ~= OWN_SOURCE then
      return frame.currentline - frame.linedefined
    end
  end
  return 0
end

local function next_key(scope, site)
  scope.visits[site] = (scope.visits[site] or 0) + 1
  return ("%s #%d"):format(site, scope.visits[site])
end

local function is_named(key) return key:find "^name " or key:find(", name ", 1, true) end

local function claim(scope, kind, key)
  local last, loaded, owned = scope.state.last_owned, scope.state.loaded_owned, scope.owned
  if last and owned[kind][key] == nil and is_named(key) then owned[kind][key] = last[kind][key] end
  if loaded and owned[kind][key] == nil then owned[kind][key], loaded[kind][key] = loaded[kind][key], nil end
end

local function is_present(node) return node and pcall(node.id, node) end

---@return gtrain.loss.Owned
function loss_scope.nothing_owned() return { params = {}, layers = {} } end

-- These are only read. Most losses own nothing, and one may be made at every step.
local NOTHING_OWNED, NOTHING = loss_scope.nothing_owned(), {}

local scope_metatable = {}

function scope_metatable.__close(scope)
  scope.state.loss_scope, scope.owner = scope.outer, nil
  if scope.visits == NOTHING and not scope.called then scope.state.idle_scope = scope end
end

---Before an entry gets a node: a gt.map or gt.scan that fails takes its nodes back.
---@param state gtrain.graph.State
---@param entries table
---@param key any
function loss_scope.restore_if_body_fails(state, entries, key)
  local before = entries[key]
  if state.body then table.insert(state.undo, function() entries[key] = before end) end
end

local function start_owning(scope)
  if scope.owned == NOTHING_OWNED then
    scope.owned = loss_scope.nothing_owned()
    scope.state.owned_by[scope.owner] = scope.owned
  end
  if scope.visits == NOTHING then scope.visits, scope.requests, scope.restarted = {}, {}, {} end
end

local function next_param_key(scope, site)
  local key
  repeat key = next_key(scope, site) until not scope.kept[key]
  return key
end

---While a loss is being built: the parameter that `make` gives, or the one that it gave in an earlier run.
---@param g gtrain.graph
---@param value number
---@param name? string
---@param make fun(): gtrain.node
---@return gtrain.node
function loss_scope.param(g, value, name, make)
  local scope = core.state(g).loss_scope
  start_owning(scope)
  local site = name and "name " .. name or "line " .. script_line()
  local key, params = next_param_key(scope, site), scope.owned.params
  claim(scope, "params", key)
  claim(scope, "params", key .. REPLACED)
  loss_scope.restore_if_body_fails(scope.state, params, key)
  local earlier, values = params[key], first_values[scope.owned] or {}
  if not name and is_inherited[scope.owned] and (values[key] or value) ~= value and is_present(earlier) then
    table.insert(scope.restarted, { key = key, value = value })
  end
  if earlier == nil then
    params[key] = make()
    first_values[scope.owned], values[key] = values, value
  elseif is_present(earlier) and not name then
    params[key] = core.second_handle(earlier --[[@as gtrain.node]]) -- to tell whether the function has kept the first
  end
  local node = is_present(params[key]) and params[key] or core.add_value(g, 0, false)
  if name then return node end
  table.insert(scope.requests, { site = site, key = key, node = node, make = make, earlier = earlier })
  return node
end

-- A function that still reads the handle of an earlier run has kept that parameter, and was asking for another.
-- Then this points the handles of this run at the right ones, and gives true.
local function separate_kept(g, scope, before)
  local params, found = scope.owned.params, false
  for key, node in pairs(before) do
    if is_present(node) and core.was_operand(node) then scope.kept[key] = true end
  end
  for _, request in ipairs(scope.requests) do found = found or scope.kept[request.key] end
  if not found then return false end
  for _, request in ipairs(scope.requests) do params[request.key] = request.earlier end
  scope.visits = {}
  for _, request in ipairs(scope.requests) do
    local key = next_param_key(scope, request.site)
    local node = params[key]
    if node == nil then node = request.earlier == nil and request.node or request.make() end
    params[key] = is_present(node) and core.second_handle(node, request.node)
    if not params[key] then core.second_handle(core.add_value(g, 0, false), request.node) end
  end
  return true
end

-- Old and new nodes in turn, for the loss's replaced parameters.
local function replacements(scope)
  local params, list = scope.owned.params, {}
  for key, node in pairs(params) do
    local reader = params[key .. REPLACED]
    if is_present(reader) and is_present(node) then
      table.move({ node, reader:operands()[1] }, 1, 2, #list + 1, list)
    end
  end
  return list
end

---Makes the nodes of the loss that is being built, if any, read what `replace` has put in place of its parameters. A
---derivative must be taken after this.
---@param g gtrain.graph
function loss_scope.apply_replacements(g)
  local scope = core.state(g).loss_scope
  local list = scope and replacements(scope) or {}
  if #list > 0 then core.replace_from(g, scope.earlier_nodes, list) end
end

local function add_named(owned, other)
  for kind, entries in pairs(other or NOTHING) do
    for key, entry in pairs(entries) do
      if owned[kind][key] == nil and is_named(key) then owned[kind][key] = entry end
    end
  end
  return owned
end

local function open_scope(g, owner, kept)
  local state = core.state(g)
  local owned = state.owned_by[owner]
  if is_shared[owned] then state.owned_by[owner] = add_named(loss_scope.nothing_owned(), owned) end
  local scope = state.idle_scope
    or setmetatable({ state = state, visits = NOTHING, requests = NOTHING }, scope_metatable)
  scope.owner, scope.owned, scope.kept = owner, state.owned_by[owner] or NOTHING_OWNED, kept
  scope.outer = state.loss_scope
  scope.first_layer, scope.earlier_nodes = layers_made + 1, core.count_nodes(g)
  state.loss_scope, state.idle_scope = scope, nil
  return scope
end

local function run_once(g, owner, kept, build, ...)
  local scope <close> = open_scope(g, owner, kept)
  local before = scope.owned == NOTHING_OWNED and NOTHING or {}
  for key, node in next, scope.owned.params do
    before[key] = node
    if node then core.was_operand(node) end -- counts from here
  end
  local node = build(...)
  if scope.owned == NOTHING_OWNED then return node end
  if separate_kept(g, scope, before) then return nil end
  for _, restart in ipairs(scope.restarted or NOTHING) do
    local owned = scope.owned
    owned.params[restart.key]:set(restart.value)
    first_values[owned][restart.key], loss_scope.restarts[owned] = restart.value, (loss_scope.restarts[owned] or 0) + 1
  end
  loss_scope.apply_replacements(g)
  local list = replacements(scope)
  for i = 1, #list, 2 do
    if list[i] == node then return list[i + 1] end
  end
  return node
end

---Runs a loss's function on the further arguments, and gives the loss's node.
---@param g gtrain.graph
---@param owner function The script's, which `build` calls.
---@param build fun(...): gtrain.node
---@param ... any
---@return gtrain.node
function loss_scope.run(g, owner, build, ...)
  local kept = core.state(g).owned_by[owner] and {} or NOTHING -- only what an earlier run made can be kept
  local node = run_once(g, owner, kept, build, ...) or run_once(g, owner, kept, build, ...)
  if not node then check.fail "a custom loss adds a parameter each time that its function runs; give each a name" end
  return node --[[@as gtrain.node]]
end

local function has_unnamed(entries)
  for key in pairs(entries) do
    if not is_named(key) then return true end
  end
  return false
end

---Whether there is a parameter or a layer without a name.
---@param owned gtrain.loss.Owned
---@return boolean
function loss_scope.has_unnamed(owned) return has_unnamed(owned.params) or has_unnamed(owned.layers) end

---Lets a function go on with what another one owned. A parameter that it starts at another value gets that.
---@param g gtrain.graph
---@param heir function
---@param owned gtrain.loss.Owned
function loss_scope.inherit(g, heir, owned) core.state(g).owned_by[heir], is_inherited[owned] = owned, true end

---Gives a new function what running it would, which is what another one owns. All of that must have a name.
---@param g gtrain.graph
---@param owner function
---@param owned gtrain.loss.Owned
function loss_scope.share(g, owner, owned) core.state(g).owned_by[owner], is_shared[owned] = owned, true end

---Notes that the loss that is being built, if any, has called a layer.
---@param state gtrain.graph.State
---@param layer gtrain.layers.State
function loss_scope.note_call(state, layer)
  local scope = state.loss_scope
  if not scope then return end
  scope.called = scope.called or {}
  scope.called[layer] = true
end

local function all_owned(state)
  local all = { state.last_owned, state.loaded_owned }
  for owner, owned in pairs(state.owned_by) do all[owner] = owned end
  return all
end

---A loss's nodes do not outlast an edit, so each replaced parameter of its own gets a reader that does. Later edits
---then keep that reader's operand up to date.
---@param g gtrain.graph
---@param replaced gtrain.Scalar[] Old and new nodes in turn, as `replace` has applied them.
function loss_scope.replace(g, replaced)
  local state, new, readers = core.state(g), {}, {}
  local all = all_owned(state)
  if state.loss_scope or not next(all) then return end -- a function that replaces does so in each run
  for i = 1, #replaced, 2 do new[(replaced[i] --[[@as gtrain.node]]):id()] = replaced[i + 1] end
  for _, owned in pairs(all) do
    local params, keys = owned.params, {}
    for key, node in pairs(params) do
      if is_present(node) and new[node:id()] and params[key .. REPLACED] == nil then keys[#keys + 1] = key end
    end
    table.sort(keys)
    for _, key in ipairs(keys) do
      local id = params[key]:id()
      readers[id] = readers[id] or (type(new[id]) == "number" and g:const(new[id]) or new[id]):abs()
      params[key .. REPLACED] = readers[id]
    end
  end
end

---Notes where and when a layer is made.
---@return { serial: integer, line: integer }
function loss_scope.origin()
  layers_made = layers_made + 1
  return { serial = layers_made, line = script_line() }
end

---For the first call of a layer: the one that it stands for, if the loss that is being built made both.
---@param g gtrain.graph
---@param layer gtrain.layers.State
---@param width integer Of its input.
---@return gtrain.layers.State?
function loss_scope.earlier_layer(g, layer, width)
  local state = core.state(g)
  local scope = state.loss_scope
  if not scope or layer.origin.serial < scope.first_layer then return nil end
  start_owning(scope)
  local units = layer.dense and layer.dense.units or 0
  local site = ("%s line %d, %d to %d"):format(layer.kind, layer.origin.line, width, units)
  local key, earlier
  repeat -- passes over those that the function has kept and called
    key = next_key(scope, layer.name and ("%s, name %s"):format(site, layer.name) or site)
    claim(scope, "layers", key)
    earlier = state.layers[scope.owned.layers[key]]
  until not (earlier and scope.called and scope.called[core.state(earlier)])
  if earlier and core.state(earlier).kind == layer.kind then return core.state(earlier) end
  local places = scope.owned.layers
  places[key] = #state.layers + 1
  table.insert(state.undo, function() places[key] = nil end) -- another layer may get that place
  return nil
end

---For `after_call`, if a loss is being built.
---@param g gtrain.graph
---@return table?
function loss_scope.before_call(g)
  return core.state(g).loss_scope and { nodes = core.count_nodes(g), revision = core.revision(g, "layer") }
end

---A layer that a loss calls must be the model's function, so it reads its weights through what `replace` has put there.
---A call that edits the graph sees to that itself.
---@param g gtrain.graph
---@param mark table
function loss_scope.after_call(g, mark)
  if mark.revision == core.revision(g, "layer") then core.repeat_replacements(g, mark.nodes) end
end

---As plain data, with ids for nodes and 0 for a pruned one.
---@param owned gtrain.loss.Owned
---@return table
function loss_scope.describe(owned)
  local plain = loss_scope.nothing_owned() --[[@as table]]
  for key, node in pairs(owned.params) do plain.params[key] = node and is_present(node) and node:id() or 0 end
  for key, index in pairs(owned.layers) do plain.layers[key] = index end
  return plain
end

---The reverse, in a graph with the same ids.
---@param plain table
---@param g gtrain.graph
---@return gtrain.loss.Owned
function loss_scope.restore(plain, g)
  local owned = loss_scope.nothing_owned()
  for key, id in pairs(plain.params) do owned.params[tostring(key)] = id ~= 0 and core.node(g, id) end
  for key, index in pairs(plain.layers) do owned.layers[tostring(key)] = math.tointeger(index) end
  return owned
end

local function is_empty(owned) return not (next(owned.params) or next(owned.layers)) end

---Makes this function's the ones that a model file keeps, unless it has none. They gain all that have a name.
---@param g gtrain.graph
---@param owner function
function loss_scope.mark_used(g, owner)
  local state = core.state(g)
  local owned = state.owned_by[owner]
  if not owned or owned == state.last_owned or is_empty(owned) then return end
  state.last_owned = add_named(add_named(owned, state.last_owned), state.loaded_owned)
end

---Gives a function what it had at a checkpoint. Of the file's others, only those with a name stay on offer.
---@param g gtrain.graph
---@param owner function
---@param plain table From `describe`.
function loss_scope.resume(g, owner, plain)
  local state = core.state(g)
  local named = add_named(loss_scope.nothing_owned(), state.loaded_owned)
  state.owned_by[owner], state.loaded_owned = loss_scope.restore(plain, g), not is_empty(named) and named or nil
  loss_scope.mark_used(g, owner)
end

---What a model file keeps, as from `describe`.
---@param g gtrain.graph
---@return table?
function loss_scope.describe_last(g)
  local owned = core.state(g).last_owned or core.state(g).loaded_owned
  return owned and loss_scope.describe(owned)
end

---Gives a clone what the losses own in the original.
---@param g gtrain.graph
---@param clone gtrain.graph
function loss_scope.copy(g, clone)
  local from, to = core.state(g), core.state(clone)
  local function copy(owned) return owned and loss_scope.restore(loss_scope.describe(owned), clone) end
  for owner, owned in pairs(from.owned_by) do to.owned_by[owner] = copy(owned) end
  to.last_owned, to.loaded_owned = copy(from.last_owned), copy(from.loaded_owned)
end

---Compacts the graph, and keeps the parameters of its custom losses and the other nodes.
---@param g gtrain.graph
---@param others gtrain.node[]
---@return gtrain.node[] handles The new ones of the others come first.
function loss_scope.compact(g, others)
  local state, nodes, places = core.state(g), table.move(others, 1, #others, 1, {}), {}
  for _, owned in pairs(all_owned(state)) do
    local params = owned.params
    for key, node in pairs(params) do
      params[key] = is_present(node) and node
      if params[key] then nodes[#nodes + 1], places[#places + 1] = node, { params, key } end
    end
  end
  nodes = core.compact(g, nodes)
  for i, place in ipairs(places) do place[1][place[2]] = nodes[#others + i] end
  return nodes
end

return loss_scope
