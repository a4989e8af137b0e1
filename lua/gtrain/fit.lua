-- The loop over epochs, and what happens between them.
local best = require "gtrain.fit.best"
local check = require "gtrain.check"
local check_options = require "gtrain.fit.options"
local core = require "gtrain.core"
local data = require "gtrain.fit.data"
local epochs = require "gtrain.fit.epoch"
local Feed = require "gtrain.feed"
local metrics = require "gtrain.metrics"
local optimizers = require "gtrain.optim"
local progress = require "gtrain.progress"
local ranks = require "gtrain.ranks"
local terms = require "gtrain.terms"

local fit = {}

---Any table with `x` and `y`. `y` may be absent when a custom loss needs none.
---@class gtrain.Examples
---@field x? gtrain.TensorLike One row a sample. A graph without inputs needs none.
---@field y? gtrain.TensorLike Targets: rows, or class labels from 1. A custom loss may need none.
---@field weights? gtrain.TensorLike Sample weights: one a row, at least 0. The loss is the mean under these weights.
---@field encoding? table How a table's columns became `x`; the graph keeps it.

---@class gtrain.EpochRecord
---@field epoch integer
---@field loss number The mean over the epoch's rows, each before its update.
---@field seconds number
---@field val_loss? number Terms are there as `NAME_loss` and `val_NAME_loss`, both from after the epoch.
---@field val_accuracy? number Each of `metrics` is there likewise, as `val_NAME`.
---@field [string] number

-- Unlike machines may round differently, and must still agree on the best epoch.
local function record_terms(record, prefix, list, scores)
  for _, term in ipairs(list) do
    if term.name then record[prefix .. term.name .. "_loss"] = ranks.first(scores[term.name .. "_loss"]) end
  end
end

-- The steps only give the sum, so each term is evaluated once they are over.
local function score_terms(run, record)
  local list = run.feed.terms
  if list[1].name then record_terms(record, "", list, terms.evaluate(list, run.graph, {}, "fit")) end
end

local function validate(run, record)
  local g, validation, list = run.graph, run.validation, run.settings.metrics
  validation:take_writes()
  validation:prepare(g)
  validation:place(g, true)
  local copies = terms.is_single(validation.terms) and validation or nil
  local scores = terms.evaluate(validation.terms, g, list, "fit", copies)
  record_terms(record, "val_", validation.terms, scores)
  record.val_loss, record.val_accuracy = ranks.first(scores.loss), scores.accuracy
  for _, metric in ipairs(list) do record["val_" .. metric.name] = ranks.first(scores[metric.name]) end
end

-- Gives the epoch's record, and whether on_step stopped the run.
local function train_and_score(run)
  local epoch, started = #run.history + 1, core.clock()
  best.expect_edits(run)
  data.draw(run, epoch)
  if type(run.data) == "function" then data.refresh(run) end
  data.prepare(run)
  local loss, stopped = epochs.train(run, epoch)
  local record, state = { epoch = epoch, loss = loss }, core.state(run.graph)
  local owner = run.view or state
  owner.last_loss, state.encoding = run.settings.loss or owner.last_loss, run.encoding or state.encoding
  if run.unfinished then -- a resumed run goes on from here, and so must not have this record
    best.follow_edits(run)
    if run.checkpoint then run.checkpoint.save(run) end
  end
  score_terms(run, record)
  if run.validation then validate(run, record) end
  best.follow_edits(run)
  record.seconds = core.clock() - started
  return record, stopped
end

-- Gives whether the script stopped the run.
local function run_epoch(run, log)
  local settings, record, stopped = run.settings, train_and_score(run)
  table.insert(run.history, record)
  run.reporter:epoch(record, settings.metrics)
  if log then log:add(record) end
  if settings.patience then best.consider(run, record) end
  if run.unfinished then return true end
  if settings.on_epoch then
    best.expect_edits(run)
    stopped = settings.on_epoch(record, run.graph) == false or stopped
  end
  if settings.on_epoch or settings.on_step then
    data.refresh(run)
    best.follow_edits(run)
  end
  if run.checkpoint and run.checkpoint.is_due(run) then run.checkpoint.save(run) end
  return ranks.any(stopped)
end

local function has_work_between_epochs(run)
  local settings = run.settings
  return run.validation or settings.on_epoch or settings.on_step or settings.rewire or type(run.data) == "function"
    or run.feed.terms[1].name
end

-- Two spellings of one path show only once the file exists.
local function check_files_differ(settings)
  local log, checkpoint = core.file_status(settings.log), core.file_status(settings.checkpoint)
  if log and checkpoint and log.id == checkpoint.id then check.fail "fit: log and checkpoint name the same file" end
end

---@param g gtrain.graph
---@param view? gtrain.ends.View
---@param examples gtrain.Data|fun(epoch: integer): gtrain.Data
---@param options? gtrain.FitOptions
---@param on_checked? fun(run: table) Called before anything changes.
---@return gtrain.EpochRecord[]
function fit.run(g, view, examples, options, on_checked)
  core.check_graph(g, "fit")
  if type(examples) ~= "function" then terms.check(examples, "fit: data") end
  if options == nil then options = {} end
  local settings, reports = check_options(g, options), core.rank() == 0
  local checkpoint = settings.checkpoint and require "gtrain.model_file.checkpoint"
  local defaults = { graph = g, view = view, loss = settings.loss }
  local feed <close> = Feed.new(defaults)
  local validation <close> = options.validation and Feed.new(defaults, feed)
  local reporter <close> = progress.new(reports and settings.progress, settings.epochs, 1)
  local run = {
    graph = g, data = examples, options = options, settings = settings, feed = feed, validation = validation,
    reporter = reporter, checkpoint = reports and checkpoint, history = {}, step = 0, view = view,
  }
  local found = checkpoint and checkpoint.open(run)
  if found then checkpoint.draw_again(run, found) else data.draw(run, 1) end
  data.refresh(run)
  data.prepare(run)
  if validation then
    terms.check_names(validation.terms, settings.metrics, "fit")
    metrics.check_targets(settings.metrics, g, validation.terms[1])
  end
  optimizers.assign(settings.optimizer, g, "fit")
  if on_checked then on_checked(run) end

  if checkpoint then checkpoint.begin(run, found) end
  if settings.resume then ranks.check_resume(found and #found.saved.history or 0) end
  local log <close> = reports and settings.log and require("gtrain.history_log").open(settings.log, settings.metrics)
    or nil
  if log and checkpoint then check_files_differ(settings) end
  optimizers.attach(settings.optimizer, g)
  if found then checkpoint.resume(run, found) else run.key = core.random_key() end
  local _ <close> = checkpoint and checkpoint.guard(run)
  if log then
    for _, record in ipairs(run.history) do log:add(record) end
  end

  local stopped = false
  local takes_several = run.train and not has_work_between_epochs(run)
  while not (stopped or best.is_finished(settings, #run.history, run.best)) do
    if takes_several then epochs.train_several(run) end
    if #run.history < settings.epochs then stopped = run_epoch(run, log) end
  end
  if run.checkpoint then run.checkpoint.save(run) end
  ranks.wait() -- another rank may go on to read the checkpoint
  if run.best then best.restore(run) end
  return run.history
end

return fit
