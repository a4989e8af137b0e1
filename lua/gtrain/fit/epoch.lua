-- The steps of an epoch. The device runs many a call; between calls the host reports and can be interrupted.
local check = require "gtrain.check"
local core = require "gtrain.core"
local optimizers = require "gtrain.optim"
local pace = require "gtrain.fit.pace"
local ranks = require "gtrain.ranks"
local rewire = require "gtrain.fit.rewire"

local epochs = {}

local LONG_RUN_STEPS = 256 -- from here on a GPU compiles kernels for the model

local rewinder = { __close = function(guard) if guard.is_armed then core.rewind(guard.graph) end end }

-- Supposes that the epochs which remain are all as long as this one.
local function steps_of_run(taken, count, length)
  return count <= (math.maxinteger - taken) // length and taken + count * length or math.maxinteger
end

-- With total_steps, the schedule counts all of the optimizer's steps, and not only those of this run.
local function schedule_of(run, all_steps)
  local optimizer = run.settings.optimizer
  if not optimizer.total_steps then return 0, all_steps end
  return core.steps_taken(run.graph, optimizer.moments) - run.step, optimizer.total_steps
end

local function prepare_call(run)
  local g, feed = run.graph, run.feed
  if core.revision(g, "fit") ~= feed.revision then
    check.fail "fit: the graph may only be edited in on_epoch or on_step"
  end
  feed:place(g, run.trained_revision == feed.revision)
  optimizers.assign(run.settings.optimizer, g, "fit")
end

-- Runs the steps up to `last`, all or none of them, and gives the sum of their rows' losses.
local function run_until(run, epoch, steps, last)
  local g, feed, settings = run.graph, run.feed, run.settings
  local guard <close> = setmetatable({ graph = g, is_armed = false }, rewinder) -- setting it cannot fail
  local optimizer = settings.optimizer
  local train = run.train or core.train -- a population's member has its own, which also gives the seconds
  local total, problem, seconds
  local offset, horizon = schedule_of(run, epoch.all_steps)
  steps.saves = true
  while steps.first < last do
    steps.count = math.min(run.pace.steps, last - steps.first)
    steps.factors = optimizers.factors(optimizer, run.step + offset, steps.count, horizon)
    steps.to_come = math.min(epoch.all_steps - run.step, 1.0 * (settings.patience or math.huge) * epoch.length)
    steps.pauses = steps.first + steps.count == last
    prepare_call(run)
    local started = core.clock()
    total, problem, seconds = train(g, feed.x, feed.y, feed.loss, optimizer, steps, "fit")
    guard.is_armed = true -- before anything that could fail, such as a call or a new field
    run.trained_revision, seconds = feed.revision, seconds or core.clock() - started
    if not total then check.fail("fit: in epoch %d, %s", epoch.number, problem) end
    pace.follow(run.pace, steps.count, seconds)
    run.step, steps.first, steps.saves = run.step + steps.count, steps.first + steps.count, false
    local rows_done = math.min(steps.first * steps.batch_size, epoch.rows)
    run.reporter:update(epoch.number, steps.first, (epoch.total + total) / rows_done)
  end
  run.last_factor = steps.factors
    and { step = run.step + offset - 1, total = horizon, value = steps.factors[steps.count] }
  if not run.train then core.keep_steps(g) end -- a member may have run ahead of its population
  guard.is_armed = false
  return total
end

-- Gives whether the run is to stop.
local function call_on_step(run, rows)
  local stops = ranks.any(run.settings.on_step(run.step, run.graph) == false)
  run.feed:take_writes()
  run.feed:prepare(run.graph)
  if run.feed.rows ~= rows then check.fail "fit: the number of rows may only change between epochs" end
  return stops
end

local function describe_epoch(run, number)
  local settings, rows, start = run.settings, run.feed.rows, run.unfinished
  local batch_size, first = math.min(settings.batch_size, rows), start and start.steps or 0
  local length = (rows + batch_size - 1) // batch_size
  local epoch = {
    number = number, rows = rows, length = length, total = start and start.total or 0,
    all_steps = steps_of_run(run.step - first, settings.epochs - number + 1, length),
  }
  return epoch, {
    batch_size = batch_size, shuffle = settings.shuffle, key = run.key + number, first = first,
    long = epoch.all_steps >= LONG_RUN_STEPS, count = 0, to_come = 0, saves = true, pauses = false,
  }
end

---Starts from `run.unfinished`, if there is one, and leaves one if `on_step` stops the run before the epoch's end.
---@param run table
---@param number integer
---@return number loss The mean over the rows that were reached.
---@return boolean stopped
function epochs.train(run, number)
  local epoch, steps = describe_epoch(run, number)
  local settings, rows, length, batch_size = run.settings, epoch.rows, epoch.length, steps.batch_size
  run.pace = run.pace or pace.of(run, batch_size)
  run.reporter:expect(length)
  local stopped = false
  while steps.first < length and not stopped do
    local to_pause = settings.on_step and settings.every - run.step % settings.every or math.maxinteger
    local to_round = rewire.steps_to_round(run, epoch.all_steps)
    local count = math.min(length - steps.first, to_pause, to_round)
    steps.dynamic = rewire.prepare(run)
    epoch.total = epoch.total + run_until(run, epoch, steps, steps.first + count)
    if count == to_round then rewire.round(run, steps, epoch.all_steps) end
    stopped = count == to_pause and call_on_step(run, rows)
  end
  run.unfinished = steps.first < length and { steps = steps.first, total = epoch.total } or nil
  return epoch.total / math.min(steps.first * batch_size, rows), stopped
end

---For a population's member, whose every call costs as much as many of its steps. Adds whole epochs to the history,
---while a call has room for them and none fails. Nothing may be due between them.
---@param run table
function epochs.train_several(run)
  local settings, feed, history = run.settings, run.feed, run.history
  repeat
    local epoch, steps = describe_epoch(run, #history + 1)
    steps.count, steps.to_come = epoch.length, epoch.all_steps - run.step
    steps.epochs = math.min(run.pace.steps // epoch.length, settings.epochs - #history)
    if steps.epochs == 0 then return end
    local offset, horizon = schedule_of(run, epoch.all_steps)
    steps.factors = optimizers.factors(settings.optimizer, run.step + offset, steps.epochs * epoch.length, horizon)
    prepare_call(run)
    local totals, _, seconds = run.train(run.graph, feed.x, feed.y, feed.loss, settings.optimizer, steps, "fit")
    for _, total in ipairs(totals) do
      history[#history + 1] = { epoch = #history + 1, loss = total / epoch.rows, seconds = seconds / #totals }
    end
    run.step, run.trained_revision = run.step + #totals * epoch.length, feed.revision
    pace.follow(run.pace, steps.epochs * epoch.length, seconds)
  until #totals < steps.epochs or #history == settings.epochs
end

return epochs
