-- The epoch loop. The device runs many steps a call; between calls the host reports and can be interrupted.
local check = require "gtrain.check"
local core = require "gtrain.core"
local Feed = require "gtrain.feed"
local losses = require "gtrain.loss"
local optimizers = require "gtrain.optim"
local progress = require "gtrain.progress"
local ranks = require "gtrain.ranks"

local fit = {}

local CALL_SECONDS = 0.1
local MOST_STEPS_A_CALL = 4096
local LONG_RUN_STEPS = 256 -- from here on a GPU compiles kernels for the model

---Any table with `x` and `y`. `y` may be absent when a custom loss needs none.
---@class gtrain.Examples
---@field x? gtrain.TensorLike One row a sample. A graph without inputs needs none.
---@field y? gtrain.TensorLike Targets: rows, or class labels from 1. A custom loss may need none.
---@field encoding? table How a table's columns became `x`; the graph keeps it.

---@class gtrain.EpochRecord
---@field epoch integer
---@field loss number The mean over the epoch's rows, each before its update.
---@field seconds number
---@field val_loss? number
---@field val_accuracy? number

---@class gtrain.FitOptions
---@field loss gtrain.LossLike
---@field optimizer? gtrain.optimizer `gt.optim.adam {}` by default.
---@field epochs? integer 1 by default.
---@field batch_size? integer 32 by default.
---@field shuffle? boolean True by default.
---@field validation? gtrain.Examples Evaluated after each epoch.
---@field patience? integer Stops after this many epochs with no better `val_loss`, and ends on the best weights.
---@field on_epoch? fun(record: gtrain.EpochRecord, g: gtrain.graph): boolean? May edit the graph; false stops.
---@field progress? boolean False for silence. Otherwise a bar on a terminal, else a line an epoch, on stderr.
---@field checkpoint? string A model file that also holds the run, saved after each epoch and its `on_epoch`.
---@field resume? boolean Continues the run in `checkpoint`, if that file exists, to the same bits as if never stopped.
---@field log? string A CSV file for the history, which grows by a line an epoch.

local OPTIONS = {
  "loss", "optimizer", "epochs", "batch_size", "shuffle", "validation", "patience", "on_epoch", "progress",
  "checkpoint", "resume", "log",
}

---@param data any
---@param what string
function fit.check_examples(data, what)
  check.that(type(data) == "table" and (data.x ~= nil or #data == 0), data, what, "a table with the fields x and y")
end

local function check_path(path, what)
  check.that(path == nil or type(path) == "string" and path:find "^[^\0]+$", path, what, "the path of a file")
  return path
end

local function check_options(g, options)
  if type(options) == "table" and (options.lr or options.learning_rate) then
    check.fail "fit: the learning rate belongs to the optimizer, as in optimizer = gt.optim.adam { lr = 0.01 }"
  end
  options = check.options(options, "fit", OPTIONS)
  if options.validation ~= nil then fit.check_examples(options.validation, "fit: validation") end
  if options.patience ~= nil and not options.validation then check.fail "fit: patience needs validation data" end
  if options.resume and not options.checkpoint then check.fail "fit: resume needs the path of a checkpoint" end
  if options.log and options.log == options.checkpoint then check.fail "fit: log and checkpoint name the same file" end
  local optimizer = options.optimizer == nil and optimizers.makers.adam() or options.optimizer
  return {
    loss = losses.check(options.loss, "fit"),
    optimizer = optimizers.check(optimizer, g, "fit"),
    epochs = options.epochs == nil and 1 or check.integer(options.epochs, "fit: epochs"),
    batch_size = options.batch_size == nil and 32 or check.integer(options.batch_size, "fit: batch_size"),
    shuffle = check.optional(options.shuffle, "fit: shuffle", "boolean") ~= false,
    validation = options.validation,
    patience = options.patience ~= nil and check.integer(options.patience, "fit: patience"),
    on_epoch = check.optional(options.on_epoch, "fit: on_epoch", "function"),
    progress = check.optional(options.progress, "fit: progress", "boolean"),
    checkpoint = check_path(options.checkpoint, "fit: checkpoint"),
    resume = check.optional(options.resume, "fit: resume", "boolean"),
    log = check_path(options.log, "fit: log"),
  }
end

local rewinder = { __close = function(epoch) if epoch.begun and not epoch.done then core.rewind(epoch.graph) end end }

local function run_epoch(run, epoch)
  local g, feed, settings = run.graph, run.feed, run.settings
  local guard <close> = setmetatable({ graph = g, begun = false, done = false }, rewinder) -- setting them cannot fail
  local steps = {
    batch_size = run.batch_size, shuffle = settings.shuffle, key = run.key + epoch, first = 0, saves = true,
  }
  local all_steps = settings.epochs <= math.maxinteger // run.steps and settings.epochs * run.steps or math.maxinteger
  steps.long = all_steps >= LONG_RUN_STEPS
  local total, problem
  while steps.first < run.steps do
    steps.count = math.min(run.steps_a_call, run.steps - steps.first)
    local taken = (epoch - 1) * run.steps + steps.first
    steps.factors = optimizers.factors(settings.optimizer, taken, steps.count, all_steps)
    if core.revision(g, "fit") ~= feed.revision then check.fail "fit: the graph may only be edited in on_epoch" end
    steps.to_come = math.min(all_steps - taken, 1.0 * (settings.patience or math.huge) * run.steps)
    feed:place(g, run.trained_revision == feed.revision)
    local started = core.clock()
    total, problem = core.train(g, feed.x, feed.y, feed.loss, settings.optimizer, steps, "fit")
    guard.begun, run.trained_revision = true, feed.revision
    if not total then check.fail("fit: in epoch %d, %s", epoch, problem) end
    local affordable = ranks.least(steps.count * CALL_SECONDS // math.max(core.clock() - started, 1e-9))
    run.steps_a_call = math.tointeger(math.max(1, math.min(affordable, 16 * run.steps_a_call, MOST_STEPS_A_CALL)))
    steps.first, steps.saves = steps.first + steps.count, false
    run.reporter:update(epoch, steps.first, total / math.min(steps.first * run.batch_size, feed.rows))
  end
  guard.done = true
  return total / feed.rows
end

-- The best epoch so far, unless the graph has been edited since.
local function best_of(run)
  return run.settings.patience and run.best and run.best.revision == core.revision(run.graph, "fit") and run.best
end

local function remember_if_best(run, record)
  local best, g = best_of(run), run.graph
  local is_best = not best or record.val_loss < best.loss or best.loss ~= best.loss
  if not is_best then return end
  run.best = {
    loss = record.val_loss, epoch = record.epoch, values = core.slot_values(g), revision = core.revision(g, "fit"),
  }
end

local function is_finished(run)
  local best = best_of(run)
  return #run.history >= run.settings.epochs or best and #run.history - best.epoch >= run.settings.patience
end

local function train_and_score(run, validation)
  local g, loss, started = run.graph, run.settings.loss, core.clock()
  run.feed:prepare(g, loss)
  if validation then validation:prepare(g, loss) end
  local record = { epoch = #run.history + 1, loss = run_epoch(run, #run.history + 1) }
  local state = core.state(g)
  state.last_loss, state.encoding = loss, run.encoding or state.encoding
  if validation then
    validation:place(g, true)
    local score = core.evaluate(g, validation.x, validation.y, validation.loss)
    -- Unlike machines may round differently, and must still agree on the best epoch.
    record.val_loss, record.val_accuracy = ranks.first(score.loss), score.accuracy
  end
  record.seconds = core.clock() - started
  return record
end

---@param g gtrain.graph
---@param data gtrain.Examples
---@param options gtrain.FitOptions
---@return gtrain.EpochRecord[]
function fit.run(g, data, options)
  core.check_graph(g, "fit")
  fit.check_examples(data, "fit: data")
  local settings = check_options(g, options)
  local checkpoint = settings.checkpoint and require "gtrain.model_file.checkpoint"
  local reports = core.rank() == 0
  if checkpoint and reports then checkpoint.check_folder(settings.checkpoint) end
  local origin = checkpoint and checkpoint.origin(g, settings.optimizer)
  local feed <close> = Feed.new(data, "fit")
  local validation <close> = settings.validation and Feed.new(settings.validation, "fit: validation", feed)
  feed:prepare(g, settings.loss)
  if validation then validation:prepare(g, settings.loss) end

  local batch_size = math.min(settings.batch_size, feed.rows)
  local steps = (feed.rows + batch_size - 1) // batch_size
  local reporter <close> = progress.new(reports and settings.progress, settings.epochs, steps)
  local run = {
    graph = g, feed = feed, settings = settings, reporter = reporter, encoding = data.encoding, origin = origin,
    batch_size = batch_size, steps = steps, steps_a_call = 1, history = {},
  }
  local found = settings.resume and checkpoint.find(run)
  if settings.resume then ranks.check_resume(found and #found.saved.history or 0) end
  local log <close> = reports and settings.log and require("gtrain.history_log").open(settings.log)
  optimizers.attach(settings.optimizer, g)
  if found then checkpoint.resume(run, found) else run.key = core.random_key() end
  if log then
    for _, record in ipairs(run.history) do log:add(record) end
  end

  while not is_finished(run) do
    local record = train_and_score(run, validation)
    table.insert(run.history, record)
    reporter:epoch(record)
    if log then log:add(record) end
    if settings.patience then remember_if_best(run, record) end
    local stopped = settings.on_epoch and settings.on_epoch(record, g) == false
    if checkpoint and reports then checkpoint.save(run) end
    if ranks.any(stopped) then break end
  end
  if best_of(run) then core.set_slot_values(g, run.best.values) end
  return run.history
end

return fit
