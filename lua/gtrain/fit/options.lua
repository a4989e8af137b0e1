-- fit's options, checked and with their defaults.
local check = require "gtrain.check"
local losses = require "gtrain.loss"
local metrics = require "gtrain.metrics"
local optimizers = require "gtrain.optim"
local rewire = require "gtrain.fit.rewire"
local terms = require "gtrain.terms"

---@class gtrain.FitOptions
---@field loss? gtrain.LossLike Needed unless each term of the data has its own.
---@field optimizer? gtrain.optimizer `gt.optim.adam {}` by default.
---@field epochs? integer 1 by default.
---@field batch_size? integer 32 by default.
---@field shuffle? boolean True by default.
---@field validation? gtrain.Data Evaluated after each epoch. A NaN or an infinity in it raises, with its row and
---  column, unless that row has the weight 0.
---@field metrics? gtrain.Metrics Of the validation data. Each is in the history as `val_NAME`.
---@field patience? integer Early stopping: ends after this many epochs with no better `monitor`, on the best weights.
---@field monitor? string What `patience` follows: "val_loss" by default, a term's, or a metric, as "val_auc".
---@field mode? "min"|"max" Which value of `monitor` is best. Only a function of your own needs it.
---@field on_epoch? fun(record: gtrain.EpochRecord, g: gtrain.graph): boolean? A callback. May edit; false stops.
---@field on_step? fun(step: integer, g: gtrain.graph): boolean? A callback with the steps taken. May edit; false stops.
---  If that is within an epoch, the last record covers the rows so far, `on_epoch` is skipped, and the checkpoint
---  resumes from that step.
---@field every? integer The steps from one `on_step` to the next; 1 by default.
---@field rewire? gtrain.RewireOptions Dynamic sparse training by RigL or SET, or gradual pruning.
---@field progress? boolean False for silence. Otherwise a bar on a terminal, else a line an epoch, on stderr.
---@field checkpoint? string A model file that also holds the run, saved after an epoch's `on_epoch`.
---@field resume? boolean Continues the run in `checkpoint`, if that file exists, to the same bits as if never stopped.
---@field log? string A CSV file for the history, which grows by a line an epoch.

local OPTIONS = {
  "loss", "optimizer", "epochs", "batch_size", "shuffle", "validation", "patience", "on_epoch", "progress",
  "checkpoint", "resume", "log", "metrics", "monitor", "mode", "on_step", "every", "rewire",
}

-- Each of these would do nothing without the second.
local NEEDS = {
  { "patience", "validation", "validation data" }, { "metrics", "validation", "validation data" },
  { "monitor", "patience", "patience" }, { "mode", "monitor", "monitor" }, { "every", "on_step", "on_step" },
}

local function check_path(path, what)
  check.that(path == nil or type(path) == "string" and path:find "^[^\0]+$", path, what, "the path of a file")
  return path
end

-- Gives the field of the history and its mode. A built-in metric that is not in the list joins it.
local function check_monitor(options, list)
  if options.monitor == nil then return "val_loss", "min" end
  local names, is_listed = {}, {}
  for name in pairs(metrics.MODES) do names[name] = name end
  for _, metric in ipairs(list) do names[metric.name], is_listed[metric.name] = metric.name, true end
  local is_loss = { loss = true }
  for _, term in ipairs(terms.names(options.validation)) do is_loss[term .. "_loss"] = true end
  local choices = {}
  for name in pairs(is_loss) do choices["val_" .. name] = name end
  for name in pairs(names) do choices["val_" .. name] = name end
  -- Without "val_", a loss would read as that of the training data.
  local name = names[options.monitor] or check.choice(options.monitor, "fit: monitor", choices)
  if not (is_listed[name] or is_loss[name]) then list[#list + 1] = { name = name } end
  local mode = options.mode or is_loss[name] and "min" or metrics.MODES[name]
    or check.fail('fit: to follow %s, say which value is best: mode = "min" or mode = "max"', name)
  return "val_" .. name, check.choice(mode, "fit: mode", { min = "min", max = "max" })
end

---@param g gtrain.graph
---@param options any
---@return table settings
return function(g, options)
  if type(options) == "table" and (options.lr or options.learning_rate) then
    check.fail "fit: the learning rate belongs to the optimizer, as in optimizer = gt.optim.adam { lr = 0.01 }"
  end
  options = check.options(options, "fit", OPTIONS)
  if options.validation ~= nil then terms.check(options.validation, "fit: validation") end
  for _, need in ipairs(NEEDS) do
    if options[need[1]] ~= nil and not options[need[2]] then check.fail("fit: %s needs %s", need[1], need[3]) end
  end
  if options.resume and not options.checkpoint then check.fail "fit: resume needs the path of a checkpoint" end
  if options.log and options.log == options.checkpoint then check.fail "fit: log and checkpoint name the same file" end
  local optimizer = options.optimizer == nil and optimizers.makers.adam() or options.optimizer
  local list = metrics.check(options.metrics, "fit")
  local monitor, mode = check_monitor(options, list)
  return {
    metrics = list, monitor = monitor, mode = mode,
    loss = options.loss ~= nil and losses.check(options.loss, "fit") or nil,
    optimizer = optimizers.check(optimizer, g, "fit"),
    epochs = options.epochs == nil and 1 or check.integer(options.epochs, "fit: epochs"),
    batch_size = options.batch_size == nil and 32 or check.integer(options.batch_size, "fit: batch_size"),
    shuffle = check.optional(options.shuffle, "fit: shuffle", "boolean") ~= false,
    patience = options.patience ~= nil and check.integer(options.patience, "fit: patience"),
    on_epoch = check.optional(options.on_epoch, "fit: on_epoch", "function"),
    on_step = check.optional(options.on_step, "fit: on_step", "function"),
    every = options.every == nil and 1 or check.integer(options.every, "fit: every"),
    rewire = rewire.check(g, options.rewire),
    progress = check.optional(options.progress, "fit: progress", "boolean"),
    checkpoint = check_path(options.checkpoint, "fit: checkpoint"),
    resume = check.optional(options.resume, "fit: resume", "boolean"),
    log = check_path(options.log, "fit: log"),
  }
end
