-- A function that is written inside a loop is a new one at each step, and would add new parameters and layers for
-- ever. But functions with one code may also be meant to have their own each, as heads for several tasks are. So a new
-- one takes over those of the last only if that took a single step and the script has let go of it.
local check = require "gtrain.check"
local core = require "gtrain.core"
local loss_scope = require "gtrain.loss_scope"

local heirs = {}

---The functions with one code that own something without a name. It is also a key of `owned_by`, for what the last
---one owns, so that this outlasts the function.
---@class gtrain.loss.Lineage
---@field last { [1]: function? } Held weakly.
---@field steps integer That the last has taken.
---@field founders integer How many have started afresh.
---@field heirs integer How many have taken over.
---@field has_warned? boolean Of parameters that keep starting again.

local STEPS = { evaluate = 0, trace = 0, plan = 0, step = 1, backward = 1 } -- any other call takes many
local CHECKED_HEIRS = 3 -- a check takes a full collection; after these, the code is known to be in a loop
local SUSPECT_FOUNDERS = 20 -- more than a script is likely to want

local function is_vacant(lineage)
  if lineage.steps > 1 or lineage.steps == 0 and lineage.heirs == 0 then return false end
  if lineage.heirs >= CHECKED_HEIRS then return true end
  if lineage.founders >= SUSPECT_FOUNDERS then return false end
  collectgarbage()
  return lineage.last[1] == nil
end

local function warn(f, what_it_does)
  local info = debug.getinfo(f, "S")
  io.stderr:write(check.printable(info.short_src), ":", info.linedefined, ": each custom loss from here ", what_it_does,
    "; to train the same ones at every step, give them a name or make them before the loop\n")
end

---Before the first run of a function.
---@param g gtrain.graph
---@param loss gtrain.loss.Custom
---@param what string The call that needs it.
function heirs.inherit(g, loss, what)
  local state, f = core.state(g), loss.build
  local lineage = STEPS[what] and state.lineages[loss.code]
  if not (lineage and state.owned_by[lineage] and is_vacant(lineage)) then return end
  lineage.last[1], lineage.steps, lineage.heirs = f, 0, lineage.heirs + 1
  loss_scope.inherit(g, f, state.owned_by[lineage])
  if not lineage.has_warned and (loss_scope.restarts[state.owned_by[lineage]] or 0) >= SUSPECT_FOUNDERS then
    lineage.has_warned = true
    warn(f, "starts its parameters from new values")
  end
end

---After the first run of a function, if that added parameters.
---@param g gtrain.graph
---@param loss gtrain.loss.Custom
function heirs.found(g, loss)
  local state, f, code = core.state(g), loss.build, loss.code
  local owned = state.owned_by[f]
  if not (code and owned and loss_scope.has_unnamed(owned)) then return end
  state.lineages = state.lineages or {}
  local lineage = state.lineages[code] or { last = setmetatable({}, { __mode = "v" }), founders = 0, heirs = 0 }
  if state.owned_by[lineage] == owned then return end
  state.lineages[code], state.owned_by[lineage] = lineage, owned
  lineage.last[1], lineage.steps, lineage.founders = f, 0, lineage.founders + 1
  if lineage.founders == SUSPECT_FOUNDERS then warn(f, "adds new parameters or layers to the graph") end
end

---Notes that a call uses the function.
---@param g gtrain.graph
---@param loss gtrain.loss.Custom
---@param what string
function heirs.count_steps(g, loss, what)
  local lineage = core.state(g).lineages[loss.code]
  if lineage and lineage.last[1] == loss.build then lineage.steps = lineage.steps + (STEPS[what] or 2) end
end

return heirs
