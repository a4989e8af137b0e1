-- The nodes of custom losses. A loss has a build for each set of ends, width of y and set of frozen parameters that it
-- has met since the wiring last changed, so going back to an earlier one costs nothing.
local core = require "gtrain.core"
local ends = require "gtrain.ends"
local formulas = require "gtrain.loss_formulas"
local heirs = require "gtrain.loss_heirs"
local loss_scope = require "gtrain.loss_scope"
local runs = require "gtrain.loss_runs"

local builds = {}

---Also the loss's description for the core.
---@class gtrain.loss.Build
---@field kind "custom"
---@field node gtrain.node
---@field width integer Of y.
---@field wiring integer From `ends.structure`, as is the next.
---@field switches integer
---@field view? gtrain.ends.View
---@field key? table
---@field formula? gtrain.loss.Formula
---@field version? integer Of the formula, when it had this loss's constants.

local MOST_BUILDS, WEAK_KEYS = 16, { __mode = "k" }

local function record_of(g, loss)
  local all = core.state(g).custom_losses
  if all[loss] then return all[loss] end
  local first = all[core.state(loss).first_build]
  all[loss] = {
    wiring = first and first.wiring, own = { first and not first.view and first or nil },
    by_view = first and first.view and setmetatable({ [first.view] = { first } }, WEAK_KEYS),
  }
  return all[loss]
end

local function list_of(record, view, wiring)
  if record.wiring ~= wiring then record.wiring, record.own, record.by_view = wiring, {}, nil end
  if not view then return record.own end
  record.by_view = record.by_view or setmetatable({}, WEAK_KEYS)
  record.by_view[view] = record.by_view[view] or {}
  return record.by_view[view]
end

local function has_own_constants(build) return not build.formula or build.formula.version == build.version end

-- Gives the build, or else whether one has lost its constants to another loss.
local function find(record, g, view, width, what)
  local wiring, switches = ends.structure(g, what)
  local list = list_of(record, view, wiring)
  for i, build in ipairs(list) do
    if build.switches == switches and build.width == width then
      if has_own_constants(build) then return build end
      table.remove(list, i)
      return nil, true
    end
  end
end

local function build_for(g, view, node, width, formula, saved_switches)
  local wiring, switches = ends.structure(g, "loss")
  switches = saved_switches or switches
  local build = formula and formula.last_build
  local is_alike = build and build.width == width and build.switches == switches and build.view == view
  if not (is_alike and build.wiring == wiring and has_own_constants(build)) then
    build = {
      kind = "custom", node = node, width = width, wiring = wiring, switches = switches, view = view,
      formula = formula, version = formula and formula.version,
    }
  end
  if formula then formula.last_build = build end
  return build
end

local function add(g, loss, view, build)
  local list = list_of(record_of(g, loss), view, build.wiring)
  list[#list + 1] = build
  if #list > MOST_BUILDS then table.remove(list, 1) end
end

-- A loop makes many losses that are used once, so a loss gets no record for its first build. It holds a key to that,
-- and not the build itself, which would keep the graph alive.
local function add_first(graph_state, state, build)
  build.key = build.key or {}
  state.first_build, graph_state.custom_losses[build.key] = build.key, build
end

---@param g gtrain.graph
---@param loss gtrain.loss
---@param view? gtrain.ends.View
---@param width integer
---@param what string
---@param call fun(loss: table, g: gtrain.graph, y_true: any, y_pred: any): gtrain.node
---@return gtrain.loss.Build
function builds.get(g, loss, view, width, what, call)
  local graph_state, state = core.state(g), core.state(loss)
  local build, was_displaced
  local is_new = not (state.first_build or graph_state.custom_losses[loss])
  if not is_new then build, was_displaced = find(record_of(g, loss), g, view, width, what) end
  if not build then
    local is_first_run = not graph_state.owned_by[state.build]
    if is_first_run and graph_state.lineages then heirs.inherit(g, state, what) end
    local node, formula, repeated = runs.get(g, state, view, width, what, call)
    if is_first_run and not formula then heirs.found(g, state) end
    if formula and was_displaced then formula.is_kept = true end
    build = repeated and repeated.build or build_for(g, view, node, width, formula)
    if repeated then repeated.build = build end
    if is_new then add_first(graph_state, state, build) else add(g, loss, view, build) end
  end
  if graph_state.lineages then heirs.count_steps(g, state, what) end
  if graph_state.owned_by[state.build] then loss_scope.mark_used(g, state.build) end
  return build
end

---The loss's node, unless an edit has made it stale. Building it again could draw other random streams.
---@param g gtrain.graph
---@param loss gtrain.loss
---@param view? gtrain.ends.View
---@param width integer
---@return gtrain.node?
function builds.present_node(g, loss, view, width)
  local build = find(record_of(g, loss), g, view, width, "fit")
  return build and build.node
end

---As plain data.
---@param g gtrain.graph
---@param loss gtrain.loss
---@param view? gtrain.ends.View
---@return { builds: table[], owns: table }
function builds.describe(g, loss, view)
  local record, plain = record_of(g, loss), {}
  for _, build in ipairs(list_of(record, view, (core.structure(g, "fit")))) do
    if has_own_constants(build) then
      plain[#plain + 1] = { node = build.node:id(), width = build.width, switches = build.switches }
    end
  end
  local owned = core.state(g).owned_by[core.state(loss).build] or loss_scope.nothing_owned()
  return { builds = plain, owns = loss_scope.describe(owned) }
end

---The reverse, in a graph with the same ids. A build without `switches` is for the graph as it is.
---@param plain { builds: table[], owns: table }
---@param g gtrain.graph
---@param loss gtrain.loss
---@param view? gtrain.ends.View
function builds.restore(plain, g, loss, view)
  for _, build in ipairs(plain.builds) do
    local node, formula = core.node(g, build.node), formulas.find(g, build.node)
    add(g, loss, view, build_for(g, view, node, build.width, formula, build.switches))
  end
  loss_scope.resume(g, core.state(loss).build, plain.owns)
end

return builds
