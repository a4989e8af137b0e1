-- Lets many members work at once. Each runs the ordinary code for one graph in a coroutine, which yields a request
-- wherever it would train or predict; the requests that all are waiting on then go to the core in one call.
local core = require "gtrain.core"
local members = require "gtrain.population.members"

local turns = {}

---How long a call to the core should take.
turns.SECONDS = 0.2

---The same for a launch of all members, which moves their state to the GPU and back.
turns.LAUNCH_SECONDS = 0.6

---The arguments of the core's call for one graph, to which its call for all adds the answer.
---@class gtrain.population.Request
---@field trains? boolean
---@field goes_on? boolean Whether the script sees nothing between it and the member's next request.
---@field is_answered? boolean
---@field key? integer Of a prediction.
---@field predicted? gtrain.tensor

---@class gtrain.population.Worker: gtrain.population.Member
---@field thread? thread Until its work has ended.
---@field request? gtrain.population.Request

local graph_of_thread = setmetatable({}, { __mode = "k" })

---Ctrl-C and tracebacks do not reach into a coroutine, so this makes a call outside it.
---@param action function
---@param ... any
---@return any ...
function turns.outside(action, ...)
  local arguments = table.pack(...)
  return coroutine.yield(function() return action(table.unpack(arguments, 1, arguments.n)) end)
end

local function rethrow(succeeded, ...)
  if not succeeded then error((...), 0) end
  return ...
end

local function together(single, g, x, y, description)
  if graph_of_thread[coroutine.running()] ~= g or not coroutine.isyieldable() then
    return single(g, x, y, description)
  end
  local request = { g, x, y, description, key = core.next_key(g) }
  coroutine.yield(request)
  if request.predicted then return single(g, x, y, description, request) end
  return rethrow(turns.outside(pcall, single, g, x, y, description))
end

---`core.evaluate`, which in a member's coroutine waits for those of the others.
---@param g gtrain.graph
---@param x any
---@param y any
---@param loss table
---@return table scores
---@return gtrain.tensor predicted
function turns.evaluate(g, x, y, loss) return together(core.evaluate, g, x, y, loss) end

---`core.predict`, likewise.
---@param g gtrain.graph
---@param x any
---@param description? table
---@return gtrain.tensor
function turns.predict(g, x, description) return (together(core.predict, g, x, nil, description)) end

---@param member gtrain.population.Worker
---@param work function
function turns.give(member, work)
  member.thread = coroutine.create(work)
  graph_of_thread[member.thread] = member.graph
end

local function resume(thread)
  local is_sound, yielded = coroutine.resume(thread)
  while is_sound and type(yielded) == "function" do is_sound, yielded = coroutine.resume(thread, yielded()) end
  return is_sound, yielded
end

---Lets the member go on until it next waits, or ends.
---@param member gtrain.population.Worker
---@return boolean is_sound
---@return any problem
function turns.advance(member)
  local thread = member.thread --[[@as thread]]
  local is_sound, yielded = members.call(member, resume, thread)
  if coroutine.status(thread) == "dead" then
    member.thread, member.request = nil, nil
    coroutine.close(thread)
  else
    member.request = yielded
  end
  return is_sound, yielded
end

---@class gtrain.population.Work
---@field advance fun(member: gtrain.population.Worker) Calls `turns.advance`, and deals with an error.
---@field before_call? fun(active: gtrain.population.Worker[], finished: integer)
---@field size integer Of the population, on all ranks.

-- How long steps take decides how an epoch is cut into calls. So that it does not also decide the order of callbacks,
-- a member that has come to one waits for the others.
local function answer_requests(active, finished, work)
  while true do
    local steps, predictions = {}, {}
    for _, member in ipairs(active) do
      local request = member.request
      if request and request.is_answered and request.goes_on then work.advance(member) end
      request = member.request
      if request and not request.is_answered then table.insert(request.trains and steps or predictions, request) end
    end
    if work.before_call then work.before_call(active, finished) end
    if #steps + #predictions == 0 then return end
    if #predictions > 0 then
      core.predict_all(predictions, turns.SECONDS)
    else
      core.train_all(steps, turns.SECONDS, work.size)
    end
  end
end

---Takes members that have been given work to its end.
---@param list gtrain.population.Worker[]
---@param work gtrain.population.Work
function turns.run(list, work)
  local width, active, started = list[1] and core.members_at_once(list[1].graph) or 0, {}, 0
  while started < #list or #active > 0 do
    while started < #list and #active < width do
      started = started + 1
      active[#active + 1] = list[started]
    end
    local waiting = {}
    for _, member in ipairs(active) do
      if member.thread then work.advance(member) end
      if member.thread then waiting[#waiting + 1] = member end
    end
    active = waiting
    answer_requests(active, started - #active, work)
  end
end

return turns
