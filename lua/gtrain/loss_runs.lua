-- Runs the function of a custom loss, unless that would repeat an earlier run. A loss that is made inside a loop then
-- costs the same whatever its size.
local closures = require "gtrain.closures"
local core = require "gtrain.core"
local ends = require "gtrain.ends"
local formulas = require "gtrain.loss_formulas"
local lists = require "gtrain.list"
local loss_scope = require "gtrain.loss_scope"

local runs = {}

---@class gtrain.loss.Custom
---@field build function The script's.
---@field code gtrain.bytecode.Reads|false Of that.
---@field first_build table|false The key of that in its graph's `custom_losses`.

---What is known of the functions with one code, until the wiring changes.
---@class gtrain.loss.Runs
---@field by_inputs table<integer, gtrain.loss.Run|boolean> True once it was seen, and false if it must always run.
---@field count integer Of those.
---@field most_values integer Looking at more than these would not be much faster than a run.
---@field futile integer The runs that were watched since one was last spared.
---@field novel integer The runs in a row whose inputs were new.

---@class gtrain.loss.Run
---@field node gtrain.node
---@field formula gtrain.loss.Formula
---@field version integer Of the formula.
---@field owned? gtrain.loss.Owned
---@field build? gtrain.loss.Build That of the losses that were spared it.

local MOST_INPUTS, MOST_FUTILE = 64, 32
local NOVEL_PERIOD = 1024 -- of so many runs with ever new inputs, only the first MOST_INPUTS are hashed
local LEAST_VALUES, VALUES_PER_NODE = 100, 8

local function run(g, loss, view, width, what, call)
  local y_true, y_pred = core.targets(g, width), ends.nodes(g, view, "outputs", what)
  local shape = ends.shape(g, view, what)
  if shape then
    lists.shaped(y_pred, shape)
    if width == #y_pred then lists.shaped(y_true, shape) end
  end
  return formulas.add(g, loss_scope.run, g, loss.build, call, loss, g, y_true, y_pred)
end

local function hash_inputs(known, g, loss, switches, view, width, owned)
  return closures.hash(loss.build, loss.code, known.most_values, switches, core.count_nodes(g), view, width, owned,
    owned and loss_scope.restarts[owned])
end

local function note(known, inputs, outcome)
  if known.by_inputs[inputs] == nil then
    if known.count == MOST_INPUTS then known.by_inputs, known.count = {}, 0 end
    known.count = known.count + 1
  end
  known.by_inputs[inputs] = outcome
end

local function run_watched(known, inputs, g, loss, view, width, what, call)
  local f, owned_by = loss.build, core.state(g).owned_by
  local owned, watch = owned_by[f], nil
  local node, formula = run(g, loss, view, width, what, function(...)
    watch = closures.watch(f, g)
    local _ <close> = watch
    return call(...)
  end)
  known.futile = known.futile + 1
  local gained = owned_by[f] ~= owned and owned_by[f] or nil
  local is_unchanged = hash_inputs(known, g, loss, select(2, formulas.runs(g)), view, width, owned) == inputs
  if watch and not watch.is_repeatable then
    note(known, inputs, false)
  elseif watch and formula and is_unchanged and not (gained and loss_scope.has_unnamed(gained)) then
    note(known, inputs, { node = node, formula = formula, version = formula.version, owned = gained })
  end
  return node, formula
end

---Gives what `formulas.add` does.
---@param g gtrain.graph
---@param loss gtrain.loss.Custom
---@param view? gtrain.ends.View
---@param width integer Of y.
---@param what string
---@param call fun(loss: table, g: gtrain.graph, y_true: any, y_pred: any): gtrain.node
---@return gtrain.node
---@return gtrain.loss.Formula?
---@return gtrain.loss.Run? repeated If the function was spared.
function runs.get(g, loss, view, width, what, call)
  local code, all, switches = loss.code, formulas.runs(g)
  local known = all[code]
  local inputs = known and known.novel % NOVEL_PERIOD < MOST_INPUTS
    and hash_inputs(known, g, loss, switches, view, width, core.state(g).owned_by[loss.build]) or nil
  local earlier = inputs and known.by_inputs[inputs]
  if known then known.novel = earlier == nil and known.novel + 1 or 0 end
  if type(earlier) == "table" and formulas.use_again(g, earlier.formula, earlier.version) then
    known.futile = 0
    if earlier.owned then loss_scope.share(g, loss.build, earlier.owned) end
    return earlier.node, earlier.formula, earlier
  end
  if earlier and known.futile < MOST_FUTILE then
    return run_watched(known, inputs, g, loss, view, width, what, call)
  end
  if inputs and earlier == nil then note(known, inputs, true) end
  local node, formula = run(g, loss, view, width, what, call)
  if code and formula then
    all[code] = known or { by_inputs = {}, count = 0, futile = 0, novel = 0, most_values = 0 }
    all[code].most_values = math.max(all[code].most_values, LEAST_VALUES + VALUES_PER_NODE * formula.count)
  end
  return node, formula
end

return runs
