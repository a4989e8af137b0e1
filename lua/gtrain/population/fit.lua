-- Trains a population. Each member is an ordinary fit, whose steps are taken with those of the others.
local check = require "gtrain.check"
local core = require "gtrain.core"
local fit = require "gtrain.fit"
local members = require "gtrain.population.members"
local pace = require "gtrain.fit.pace"
local turns = require "gtrain.population.turns"

local training = {}

local WHAT = "fit_all"
local WORK_A_SECOND = 1e9 -- nodes times rows, on a slow core or in one block of a busy GPU

---@class gtrain.population.Steps: gtrain.population.Request
---@field seconds? number Set with the answer, which is one of the next four.
---@field total? number
---@field totals? number[] Of whole epochs.
---@field problem? string Why it diverged.
---@field failure? string Any other error.
---@field is_taken? boolean Whether its fit has seen the answer, and so can undo the steps itself.

---@class gtrain.population.Trainee: gtrain.population.Worker
---@field options gtrain.FitOptions
---@field run table That of its fit.
---@field request? gtrain.population.Steps
---@field fingerprint? integer Of the graph, if other ranks rely on it to stay the same.
---@field revision? integer Of the graph, when that was last compared.

local function outside(callback, number)
  if type(callback) ~= "function" then return callback end
  return members.with_number(function(...) return (turns.outside(callback, ...)) end, number)
end

local function ask_for_steps(g, x, y, loss, optimizer, steps, what)
  ---@type gtrain.population.Steps
  local request = { g, x, y, loss, optimizer, steps, what, trains = true, goes_on = not steps.pauses }
  coroutine.yield(request)
  request.is_taken = true
  if request.failure then check.fail("%s", request.failure) end
  return request.total or request.totals, request.problem, request.seconds
end

-- Leaves the parameters of the last whole epoch, as an error in fit does.
local function stop(member)
  local thread, request = member.thread, member.request
  if not thread then return end
  local is_ahead = request and not request.is_taken and (request.total or request.problem)
  if is_ahead and core.is_open(member.graph) then core.rewind(member.graph) end
  member.thread, member.request = nil, nil
  coroutine.close(thread)
end

local function check_unedited(member)
  local g = member.graph
  if not member.fingerprint or member.revision == core.revision(g, WHAT) then return end
  member.revision = core.revision(g, WHAT)
  if core.fingerprint(g) == member.fingerprint then return end
  check.fail("%s: member %d was edited, which the other ranks cannot follow; under --mpi, edit between two calls", WHAT,
    member.number)
end

local function advance(member)
  local answered = member.request
  local is_sound, problem = turns.advance(member)
  if not is_sound then
    if not (answered and answered.problem) or problem == "interrupted!" then members.blame(member, WHAT, problem) end
    member.run.history.error = problem:gsub("^fit: ", "")
  end
  check_unedited(member)
end

---Checks the member's data and options, and changes nothing.
---@param member gtrain.population.Trainee
function training.begin(member)
  local options, number = member.options, member.number
  options.on_epoch, options.on_step = outside(options.on_epoch, number), outside(options.on_step, number)
  turns.give(member, function()
    fit.run(member.graph, member.view, outside(member.data, number), options, function(run)
      member.run, run.train = run, ask_for_steps
      coroutine.yield()
    end)
  end)
  advance(member)
end

---For a list of members, so that however fit_all ends, no fit is left halfway.
training.stopper = { __close = function(list) for _, member in ipairs(list) do stop(member) end end }

local function share_done(member)
  local run, request = member.run, member.request
  if not request then return 1 end
  local steps = request.trains and request[6]
  return (#run.history + (steps and steps.first * steps.batch_size / run.feed.rows or 1)) / run.settings.epochs
end

-- All start at the pace of the slowest, since a launch lasts as long as that one does.
local function prepare_runs(list)
  local most_work, packs_data = 1, list[1] and select(2, core.members_at_once(list[1].graph))
  for _, member in ipairs(list) do
    local run = member.run
    local rows = math.min(run.settings.batch_size, run.feed.rows)
    most_work = math.max(most_work, 1.0 * core.count_nodes(member.graph) * rows)
    run.feed.stays = packs_data
    if run.validation then run.validation.stays = packs_data end
  end
  local seconds = packs_data and turns.LAUNCH_SECONDS or turns.SECONDS
  for _, member in ipairs(list) do member.run.pace = pace.new(seconds, seconds * WORK_A_SECOND // most_work) end
end

---Trains members that have begun.
---@param list gtrain.population.Trainee[]
---@param size integer Of the population, on all ranks.
---@param reporter gtrain.progress.Reporter
function training.run(list, size, reporter)
  local function before_call(active, finished)
    local done = finished
    for _, member in ipairs(active) do
      local request = member.request
      if request and not request.is_answered and core.revision(member.graph, WHAT) ~= member.run.feed.revision then
        check.fail("%s: member %d may only be edited in its own on_epoch or on_step", WHAT, member.number)
      end
      done = done + share_done(member)
    end
    reporter:update_members(finished, #list, done / #list)
  end
  prepare_runs(list)
  turns.run(list, { advance = advance, before_call = before_call, size = size })
end

return training
