-- How many steps go in one call to the device, so that the host looks in often enough and no more.
local core = require "gtrain.core"
local ranks = require "gtrain.ranks"

local pace = {}

local CALL_SECONDS, MOST_STEPS = 0.1, 4096

---@class gtrain.fit.Pace
---@field seconds number For a call.
---@field steps integer
---@field work? string

local function within_limits(steps) return math.tointeger(math.max(1, math.min(steps, MOST_STEPS))) end

---@param seconds number
---@param steps number For the first call.
---@return gtrain.fit.Pace
function pace.new(seconds, steps) return { seconds = seconds, steps = within_limits(steps) } end

---A loop of short fits keeps what it has learnt, while each does the same work. Ranks start afresh, since all must cut
---an epoch alike.
---@param run table
---@param batch_size integer
---@return gtrain.fit.Pace
function pace.of(run, batch_size)
  local state, feed, term = core.state(run.graph), run.feed, run.feed.terms[1]
  local device, engine, precision = core.settings(run.graph)
  local work = ("%d %d %d %s %s %s %p %p"):format(feed.revision, batch_size, #feed.terms, device, engine, precision,
    term.loss, term.view)
  if not state.pace or state.pace.work ~= work or core.world_size() > 1 then
    state.pace = { work = work, seconds = CALL_SECONDS, steps = 1 }
  end
  return state.pace
end

---@param own gtrain.fit.Pace
---@param steps integer Of the last call.
---@param seconds number That it took.
function pace.follow(own, steps, seconds)
  local affordable = ranks.least(steps * own.seconds // math.max(seconds, 1e-9))
  own.steps = within_limits(math.min(affordable, 16 * own.steps))
end

return pace
