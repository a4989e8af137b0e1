-- fit's checkpoints: a model file that also holds all that the rest of the run depends on.
local check = require "gtrain.check"
local core = require "gtrain.core"
local description = require "gtrain.model_file.description"
local json = require "gtrain.json"
local model_file = require "gtrain.model_file"

local checkpoint = {}

local WHAT, RUN_KEY = "fit: checkpoint", "gtrain.run"
local FIRST, SECOND, BEST = "run.first_moments", "run.second_moments", "run.best_values"
local NO_SUCH_FILE = 2

-- What a run cannot change and still be the same run, in the order that a message should mention.
local FIXED = { "rows", "batch_size", "shuffle", "optimizer", "loss" }

local function fixed_settings(run)
  local settings = run.settings
  return {
    rows = run.feed.rows,
    batch_size = run.batch_size,
    shuffle = settings.shuffle,
    optimizer = settings.optimizer.name,
    loss = core.state(settings.loss).kind,
  }
end

---What a run starts from, noted before a custom loss adds its nodes. A rerun of the script comes to the same.
---@param g gtrain.graph
---@param optimizer table
---@return table
function checkpoint.origin(g, optimizer)
  return { fingerprint = core.fingerprint(g), generation = core.generation(g), lr = optimizer.lr }
end

-- The custom loss's node, unless an edit has made it stale. Building it again could draw other random streams.
local function built_loss(run)
  local built = core.state(run.graph).custom_losses[run.settings.loss]
  if not built or built.revision ~= core.revision(run.graph, WHAT) then return nil end
  return { node = built.node:id(), width = built.width }
end

---@param run table
function checkpoint.save(run)
  local g, optimizer, origin = run.graph, run.settings.optimizer, run.origin
  local best = run.best and run.best.revision == core.revision(g, WHAT) and run.best or nil
  local first <close>, second = core.moments(g, optimizer.moments)
  local _ <close> = second
  local saved = {
    settings = fixed_settings(run),
    key = run.key,
    random = core.random_state(math.random),
    steps = core.steps_taken(g, optimizer.moments),
    lr = optimizer.lr,
    first_lr = origin.lr,
    first_wiring = origin.fingerprint,
    renumbered = origin.generation ~= core.generation(g),
    best = best and { loss = best.loss, epoch = best.epoch },
    custom_loss = built_loss(run),
    history = run.history,
  }
  model_file.write(g, run.settings.checkpoint, WHAT,
    { FIRST, first, SECOND, second, best and BEST, best and best.values }, { RUN_KEY, json.encode(saved) })
  core.state(g).checkpointed = { run = run.key ~ origin.fingerprint, generation = core.generation(g) }
end

local function is_integer(value) return math.type(value) == "integer" end

local function is_rate(value) return type(value) == "number" and value >= 0 and value < math.huge end

local function is_record(record) return type(record) == "table" end

local function is_vector(tensor) return tensor and tensor:dtype() == "float32" and #tensor:shape() == 1 end

local function is_custom_loss(built, g)
  return type(built) == "table" and is_integer(built.width) and pcall(core.node, g, built.node)
end

local function is_run(saved, contents)
  local tensors, best = contents.tensors, type(saved) == "table" and saved.best
  return type(saved) == "table" and type(saved.settings) == "table"
    and is_integer(saved.key) and is_integer(saved.first_wiring) and is_rate(saved.lr) and is_rate(saved.first_lr)
    and is_integer(saved.steps) and saved.steps >= 0 and saved.steps < 1 << 62
    and description.is_list_of(saved.random, is_integer) and description.is_list_of(saved.history, is_record)
    and is_vector(tensors[FIRST]) and is_vector(tensors[SECOND])
    and (not best or type(best) == "table" and type(best.loss) == "number" and is_integer(best.epoch)
      and is_vector(tensors[BEST]))
    and (not saved.custom_loss or is_custom_loss(saved.custom_loss, contents.graph))
end

-- Whether the ids of the script's graph mean the same nodes in the checkpoint; nil if it is another graph altogether.
local function keeps_ids(run, saved, contents)
  local last, fingerprint = core.state(run.graph).checkpointed, run.origin.fingerprint
  if fingerprint == core.fingerprint(contents.graph) then return true end
  if last and last.run == saved.key ~ saved.first_wiring then return last.generation == core.generation(run.graph) end
  if fingerprint == saved.first_wiring then return not saved.renumbered end
  return nil
end

local function exists(path)
  local file <close>, _, code = io.open(path, "rb")
  return file ~= nil or code ~= NO_SUCH_FILE
end

---Fails now, and not after the first epoch, if the checkpoint has no folder to go to.
---@param path string
function checkpoint.check_folder(path)
  local folder = path:match "^.*/" or "./"
  if not exists(folder .. ".") then check.fail("%s: cannot write '%s': there is no folder %s", WHAT, path, folder) end
end

---Reads the checkpoint, if there is one, and checks that it is of this run. Nothing changes yet.
---@param run table
---@return table? found
function checkpoint.find(run)
  local path = run.settings.checkpoint
  if not exists(path) then return nil end
  local function refuse(format, ...) check.fail("fit: cannot resume from %s: " .. format, path, ...) end
  local contents = model_file.read(path, "fit: resume", { FIRST, SECOND, BEST })
  if not contents.metadata[RUN_KEY] then refuse "it is a model from g:save, not a checkpoint; gt.load reads it" end
  local saved, settings = json.decode(contents.metadata[RUN_KEY]), fixed_settings(run)
  if not is_run(saved, contents) then refuse "its record of the run is damaged" end
  local same_ids = keeps_ids(run, saved, contents)
  if same_ids == nil then
    refuse "its run began with another graph. Build the same one, continue on gt.load of it, or name another file"
  end
  for _, name in ipairs(FIXED) do
    if saved.settings[name] ~= settings[name] then
      refuse("its run has %s = %s, but this one has %s", name, check.describe(saved.settings[name]),
        check.describe(settings[name]))
    end
  end
  return { contents = contents, saved = saved, same_ids = same_ids }
end

---Puts the graph, its layers, the optimizer, the random numbers and the run where the checkpoint left them.
---@param run table
---@param found table
function checkpoint.resume(run, found)
  local g, optimizer, loss = run.graph, run.settings.optimizer, run.settings.loss
  local saved, tensors, state = found.saved, found.contents.tensors, core.state(run.graph)
  core.adopt(g, found.contents.graph, found.same_ids)
  description.restore(found.contents.description, g)
  core.set_moments(g, optimizer.moments, tensors[FIRST], tensors[SECOND], saved.steps)
  core.set_random_state(math.random, saved.random)
  local revision, built = core.revision(g, WHAT), saved.custom_loss
  if built then
    state.custom_losses[loss] = { kind = "custom", node = g:node(built.node), width = built.width, revision = revision }
  end
  -- A script that now starts from another rate means that rate.
  if optimizer.lr == saved.first_lr then optimizer.lr = saved.lr end
  run.key, run.history = saved.key, saved.history
  run.best = saved.best
    and { loss = saved.best.loss, epoch = saved.best.epoch, values = tensors[BEST], revision = revision }
  run.origin = {
    fingerprint = saved.first_wiring,
    generation = not saved.renumbered and core.generation(g),
    lr = (run.origin.lr == saved.first_lr or run.origin.lr == saved.lr) and saved.first_lr or run.origin.lr,
  }
  state.last_loss, state.checkpointed = loss, { run = saved.key ~ saved.first_wiring, generation = core.generation(g) }
end

return checkpoint
