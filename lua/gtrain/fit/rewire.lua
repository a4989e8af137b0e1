-- fit's `rewire`. A round first chooses its moves, which changes nothing, and then applies them. The choice follows
-- from the graph, the step and the run's key, so a checkpoint needs nothing more.
local check = require "gtrain.check"
local core = require "gtrain.core"
local edges = require "gtrain.layers.edges"
local ranks = require "gtrain.ranks"

local rewire = {}

local WHAT = "fit: rewire"
local METHODS = { rigl = "rigl", set = "set", gradual = "gradual" }

---A round leaves out frozen layers and weights, but ranks the weights that reach no output too. RigL takes its gradient
---before it drops anything, on the last `batch_size` rows trained. A grown weight starts at 0 with no optimizer state,
---even if it was just dropped. Under `--mpi`, rank 0 chooses the edges.
---@class gtrain.RewireOptions
---@field method "rigl"|"set"|"gradual" Drops the smallest weights, and grows as many by gradient, at random, or none.
---@field layers? (gtrain.layer|string|integer)[] By default the sparse ones; for "gradual", all with "weights".
---@field every? integer The steps from one round to the next; 100 by default.
---@field fraction? number The share of a layer's weights that moves at first; 0.3 by default. It falls by a cosine.
---@field stop? number The share of the run after which the wiring stays; 0.75 by default.
---@field sparsity? number For "gradual": the share of each layer's weights that is absent in the end.

---What a round does to one layer.
---@class gtrain.fit.Move
---@field state gtrain.layers.State
---@field dropped gtrain.tensor Places in `layer:edges()`, ascending.
---@field grown? gtrain.tensor Pairs of a source and a unit.

local function size_of(weights)
  local size = 1
  for _, extent in ipairs(weights.shape) do size = size * extent end
  return size
end

local function is_sparse(g, state)
  local layer = edges.can_grow(state) and edges.describe(state)
  return layer and core.block_count(g, layer.weights) < layer.inputs * layer.units
end

local function named_layer(g, method, layer)
  if type(layer) == "string" or type(layer) == "number" then layer = g:layer(layer) end
  local state = core.state(check.type(layer, WHAT .. ": each layer", "gtrain.layer"))
  if state.graph ~= g then check.fail("%s: the layer %s is not in this graph", WHAT, layer:name()) end
  if method ~= "gradual" then edges.check_growable(state, WHAT) end
  if not state.params.weights then check.fail('%s: the layer %s has no "weights"', WHAT, state.name) end
  return state
end

local function layers_of(g, settings)
  local states = {}
  for _, layer in ipairs(settings.layers or g:layers()) do
    local state = settings.layers and named_layer(g, settings.method, layer) or core.state(layer)
    local is_default = not state.frozen and state.params.weights
      and (settings.method == "gradual" or is_sparse(g, state))
    if states[state] then check.fail("%s: the layer %s is given twice", WHAT, state.name) end
    if settings.layers or is_default then states[#states + 1], states[state] = state, true end
  end
  return states
end

---@param g gtrain.graph
---@param options any
---@return table? settings
function rewire.check(g, options)
  if options == nil then return nil end
  check.type(options, WHAT, "table")
  check.options(options, WHAT, { "method", "layers", "every", "fraction", "stop", "sparsity" })
  local method = check.choice(options.method or "", WHAT .. ": method", METHODS)
  local unused = method == "gradual" and "fraction" or "sparsity"
  if options[unused] ~= nil then check.fail('%s: the method "%s" takes no %s', WHAT, method, unused) end
  local function share(name, default)
    return check.number(options[name] == nil and default or options[name], WHAT .. ": " .. name, 0, 1)
  end
  local layers = check.optional(options.layers, WHAT .. ": layers", "table")
  local settings = {
    method = method, layers = layers and table.move(layers, 1, #layers, 1, {}), stop = share("stop", 0.75),
    every = options.every == nil and 100 or check.integer(options.every, WHAT .. ": every"),
    fraction = method ~= "gradual" and share("fraction", 0.3) or nil,
    sparsity = method == "gradual" and share "sparsity" or nil,
  }
  if #layers_of(g, settings) > 0 then return settings end
  check.fail("%s: %s", WHAT, layers and "the list of layers is empty"
    or method == "gradual" and 'no layer that trains has "weights"'
    or "no layer that trains is sparse; prune one first")
end

---The settings by name, as plain values.
---@param run table
---@return table<string, any>
function rewire.describe(run)
  local settings, plain = run.settings.rewire or {}, {}
  for name, value in pairs(settings) do plain["rewire." .. name] = value end
  if not settings.layers then return plain end
  plain["rewire.layers"] = {}
  for i, state in ipairs(layers_of(run.graph, settings)) do plain["rewire.layers"][i] = state.name end
  return plain
end

-- Gradual pruning has a last round there, to reach its sparsity.
local function last_step(settings, all_steps) return math.max(1, (settings.stop * all_steps + 0.5) // 1) end

---The steps until the next round, or math.maxinteger.
---@param run table
---@param all_steps integer
---@return integer
function rewire.steps_to_round(run, all_steps)
  local settings = run.settings.rewire
  if not settings then return math.maxinteger end
  local count, to_last = settings.every - run.step % settings.every, last_step(settings, all_steps) - run.step
  if count < to_last then return count end
  return settings.method == "gradual" and to_last > 0 and math.tointeger(to_last) or math.maxinteger
end

---Lets the next steps run by a program that rounds can patch, if the layers allow it. Gives whether to try.
---@param run table
---@return boolean
function rewire.prepare(run)
  local g, settings = run.graph, run.settings.rewire
  if not settings or settings.method == "gradual" or run.feed.loss.terms then return false end
  if run.dynamic_revision ~= run.feed.revision then
    run.dynamic_layers = {}
    for i, state in ipairs(layers_of(g, settings)) do run.dynamic_layers[i] = edges.describe(state) end
  end
  if core.revision(g, WHAT) ~= run.feed.revision then return false end
  core.make_dynamic(g, run.dynamic_layers)
  run.feed:follow(g)
  run.dynamic_revision = run.feed.revision
  return true
end

local function fraction_at(settings, progress) return settings.fraction * (1 + math.cos(math.pi * progress)) / 2 end

local function choose_dropped(g, settings, progress, weights)
  if settings.method ~= "gradual" then return core.weakest_edges(g, weights.block, fraction_at(settings, progress)) end
  local kept = math.floor((1 - settings.sparsity * (1 - (1 - progress) ^ 3)) * size_of(weights) + 0.5)
  return core.weakest_edges(g, weights.block, 0, math.max(0, core.block_count(g, weights.block) - kept))
end

-- The last `batch_size` rows that were trained on.
local function last_batch(run, steps, key)
  local last = math.min(steps.first * steps.batch_size, run.feed.rows)
  return {
    first = last - steps.batch_size, count = steps.batch_size, shuffle = steps.shuffle,
    epoch_key = ranks.first_key(steps.key), random_key = key,
  }
end

local function key_of_round(run) return ranks.first_key(run.key) ~ run.step << 20 end

local function choose_grown(run, steps, choices)
  local g, feed, key = run.graph, run.feed, key_of_round(run)
  if run.settings.rewire.method == "rigl" then
    return core.strongest_edges(g, feed.x, feed.y, feed.loss, choices, last_batch(run, steps, key), WHAT)
  end
  local grown = {}
  for i, choice in ipairs(choices) do grown[i] = core.random_edges(g, choice, key + i, WHAT) end
  return grown
end

-- Unlike machines may round a gradient differently.
local function of_first_rank(edges_chosen)
  return core.world_size() > 1 and core.broadcast(0, edges_chosen, WHAT) or edges_chosen
end

---@return gtrain.fit.Move[]
local function choose(run, steps, all_steps)
  local g, settings, moves, choices = run.graph, run.settings.rewire, {}, {}
  for _, state in ipairs(layers_of(g, settings)) do
    local dropped = choose_dropped(g, settings, run.step / last_step(settings, all_steps), state.params.weights)
    if #dropped > 0 then moves[#moves + 1] = { state = state, dropped = dropped } end
  end
  if #moves == 0 or settings.method == "gradual" then return moves end
  for i, move in ipairs(moves) do choices[i] = edges.choice(move.state, #move.dropped, WHAT, move.dropped) end
  for i, grown in ipairs(choose_grown(run, steps, choices)) do moves[i].grown = of_first_rank(grown) end
  return moves
end

---@param moves gtrain.fit.Move[]
local function apply(g, moves)
  local blocks, dropped = {}, {}
  for i, move in ipairs(moves) do blocks[i], dropped[i] = move.state.params.weights.block, move.dropped end
  core.prune_edges(g, blocks, dropped)
  for _, move in ipairs(moves) do
    if move.grown then edges.grow(move.state, move.grown, WHAT) end
  end
end

-- Gives false if the program has no dynamic layers, and then changes nothing.
local function move_in_place(run, steps, all_steps)
  local g, feed, settings, optimizer = run.graph, run.feed, run.settings.rewire, run.settings.optimizer
  local batch = last_batch(run, steps, key_of_round(run))
  local like_steps = {
    batch_size = steps.batch_size, shuffle = steps.shuffle, key = batch.epoch_key, first = 0, count = 1, dynamic = true,
  }
  local round = {
    fraction = fraction_at(settings, run.step / last_step(settings, all_steps)),
    by_gradient = settings.method == "rigl", first_row = batch.first, key = batch.random_key,
  }
  local function call(action, own) return action(g, feed.x, feed.y, feed.loss, optimizer, like_steps, WHAT, own) end
  if not call(core.rewire_on_device, round) then
    local moves = call(core.choose_moves, round)
    if not moves then return false end
    for i, move in ipairs(moves) do moves[i] = of_first_rank(move) end
    call(core.move_edges, moves)
    for _, move in ipairs(moves) do move:close() end
  end
  feed:follow(g)
  run.dynamic_revision = feed.revision
  return true
end

---@param run table
---@param steps table Of the epoch, as the core takes them.
---@param all_steps integer
function rewire.round(run, steps, all_steps)
  if steps.dynamic and move_in_place(run, steps, all_steps) then return end
  apply(run.graph, choose(run, steps, all_steps))
  run.feed:prepare(run.graph)
end

return rewire
