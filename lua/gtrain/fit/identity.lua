-- What makes two calls of fit the same run: their settings, constants, loss and data. A checkpoint records these.
local check = require "gtrain.check"
local core = require "gtrain.core"
local losses = require "gtrain.loss"
local optimizers = require "gtrain.optim"
local rewire = require "gtrain.fit.rewire"
local selection = require "gtrain.selection"
local terms = require "gtrain.terms"

local identity = {}

local DATA = { "x", "y", "weights", "validation.x", "validation.y", "validation.weights" }
-- These come first in a message, since other settings differ whenever they do.
local BASIC_SETTINGS = { "precision", "rows", "batch_size", "shuffle", "optimizer", "loss", "monitor", "rewire.method" }
local LONGEST_SHOWN = 60

---All that is compared with a checkpoint of the first release, whose runs followed `val_loss`.
---@param run table
---@return table
function identity.basic_settings(run)
  local settings = run.settings
  return {
    rows = run.rows,
    batch_size = math.min(settings.batch_size, run.rows),
    shuffle = settings.shuffle,
    optimizer = settings.optimizer.name,
    loss = settings.loss and core.state(settings.loss).kind,
    monitor = settings.monitor ~= "val_loss" and settings.monitor or nil,
    ["rewire.method"] = settings.rewire and settings.rewire.method,
  }
end

-- As a script would write it, or nil for what has no text.
local function spell(value)
  if type(value) == "table" then
    local items = {}
    for _, item in ipairs(value) do items[#items + 1] = spell(item) end
    return "{ " .. table.concat(items, ", ") .. " }"
  end
  if type(value) == "number" then return core.format_number(value) end
  return (type(value) == "string" or type(value) == "boolean") and check.describe(value) or nil
end

-- A loss's weights count as the graph rounds them.
local function setting_of_loss(value, dtype)
  return core.type_name(value) == "gtrain.tensor" and core.tensor(value, { dtype = dtype }):totable() or value
end

local function spell_groups(values, groups)
  values.params = groups[1].set and selection.spell(groups[1].set)
  for i = 2, #groups do
    local group, prefix = groups[i], ("groups[%d]."):format(i - 1)
    values[prefix .. "params"] = selection.spell(group.set)
    for _, name in ipairs { "lr", "weight_decay", "min", "max" } do values[prefix .. name] = spell(group[name]) end
  end
end

-- Their views and custom losses are in the graph's identity.
local function spell_terms(values, list, field)
  for i, term in ipairs(list) do
    local prefix = ("%s[%d]."):format(field, i)
    if term.name then
      values[prefix .. "name"], values[prefix .. "weight"] = spell(term.name), spell(term.weight)
      for name, value in pairs(losses.settings(term.loss)) do
        values[prefix .. (name == "kind" and "loss" or name)] = spell(setting_of_loss(value, term.dtype))
      end
    end
  end
end

local function spell_settings(run)
  local settings, optimizer = run.settings, run.settings.optimizer
  local values = {
    batch_size = settings.batch_size, shuffle = settings.shuffle, patience = settings.patience or nil,
    precision = select(3, core.settings(run.graph)), optimizer = optimizer.name, eps = optimizer.eps,
    weight_decay = optimizer.weight_decay, clip_norm = optimizer.clip_norm, schedule = optimizer.schedule,
    monitor = settings.monitor, mode = settings.mode, total_steps = optimizer.total_steps, warmup = optimizer.warmup,
    min_factor = optimizer.min_factor, view = run.view and true,
  }
  if optimizer.rule == "adam" then
    values.betas = { optimizer.momentum, optimizer.smoothing }
  else
    values.momentum, values.alpha = optimizer.momentum, optimizer.smoothing
    values.nesterov = optimizer.rule == "nesterov"
  end
  for name, value in pairs(settings.loss and losses.settings(settings.loss) or {}) do
    values[name == "kind" and "loss" or name] = setting_of_loss(value, run.first_dtype)
  end
  for name, value in pairs(rewire.describe(run)) do values[name] = value end
  for name, value in pairs(values) do values[name] = spell(value) end
  if type(optimizer.schedule) == "function" then values.schedule = "a function" end
  values.data = type(run.data) == "function" and "a function" or "a table"
  if optimizer.groups then spell_groups(values, optimizer.groups) end
  spell_terms(values, run.feed.terms, "data")
  if run.validation then spell_terms(values, run.validation.terms, "validation") end
  return values
end

-- A function is known by the examples of its first epoch. All count in the dtype that a rerun of the script starts in.
local function checksums(run)
  local function of(feed, name) return feed and feed:checksum(name, run.first_dtype) end
  local feed, validation = run.feed, run.validation
  local first = type(run.data) == "function" and run.identity and run.identity.first_data
  return {
    x = first and first.x or of(feed, "x"), y = first and first.y or of(feed, "y"),
    weights = (first or { weights = of(feed, "weights") }).weights,
    ["validation.weights"] = of(validation, "weights"),
    ["validation.x"] = of(validation, "x"),
    ["validation.y"] = of(validation, "y"),
  }
end

local function sign(g, loss)
  local wiring, constants = core.signature(g)
  if not loss then return { wiring = wiring, constants = constants } end
  local loss_wiring, loss_constants = core.signature(g, loss)
  return { wiring = wiring, constants = constants, loss = loss_wiring ~ loss_constants }
end

---`loss` covers the views and custom losses, if there are any and all are built.
---@param run table
---@return { wiring: integer, constants: integer, loss?: integer }
function identity.of_graph(run)
  local g = run.graph
  local loss = terms.roots(run.feed.terms, g)
  local parts = { core.revision(g, "fit"), core.generation(g), core.dtype(g), core.hash_untrained(g) }
  for _, node in ipairs(loss or {}) do parts[#parts + 1] = node:id() end
  local state = table.concat(parts, " ")
  -- Signing unrolls every map and scan, which can take longer than an epoch.
  if state ~= run.signed_state then run.signature, run.signed_state = sign(g, loss), state end
  return run.signature
end

-- The two settings that a resumed run may change.
local function plan_of(run) return ("%d %s"):format(run.settings.epochs, spell(run.settings.optimizer.lr)) end

---How the run starts. A rerun of its script comes to the same.
---@param run table
---@return table
function identity.begin(run)
  run.rows, run.first_dtype = run.feed.rows, core.dtype(run.graph)
  return {
    settings = spell_settings(run), plans = { [plan_of(run)] = true },
    first_graph = identity.of_graph(run), first_data = checksums(run),
    first_random = run.first_random,
  }
end

---How the run started and where it stands, for a checkpoint.
---@param run table
---@return table
function identity.record(run)
  local record = run.identity
  record.graph, record.data, record.factor = identity.of_graph(run), checksums(run), run.last_factor
  return record
end

---Makes the run a continuation of the saved one.
---@param run table
---@param saved table
function identity.continue(run, saved)
  local batch_size = math.min(run.settings.batch_size, run.rows)
  run.step = saved.step or #saved.history * ((run.rows + batch_size - 1) // batch_size)
  if not saved.identity then return end
  saved.identity.plans[next(run.identity.plans)] = true
  run.identity = saved.identity
end

---@param record any From a file.
---@return boolean
function identity.is_record(record)
  for _, name in ipairs { "settings", "plans", "first_graph", "graph", "first_data", "data" } do
    if type(record) ~= "table" or type(record[name]) ~= "table" then return false end
  end
  if record.first_random ~= nil and type(record.first_random) ~= "table" then return false end
  local factor = record.factor
  return factor == nil or type(factor) == "table" and math.type(factor.step) == "integer" and factor.step >= 0
    and factor.step < 1 << 62 and math.type(factor.total) == "integer"
end

local function first_difference(names, a, b)
  for _, name in ipairs(names) do
    if a[name] ~= b[name] then return name end
  end
end

local function shorten(text)
  if type(text) ~= "string" then return "none" end
  return #text > LONGEST_SHOWN and text:sub(1, LONGEST_SHOWN) .. "..." or text
end

local function other_setting(saved, given, show)
  local names = {}
  for _, settings in ipairs { saved, given } do
    for name in pairs(settings) do names[#names + 1] = tostring(name) end
  end
  table.sort(names)
  local name = first_difference(BASIC_SETTINGS, saved, given) or first_difference(names, saved, given)
  return name and ("its run has %s = %s, but this one has %s"):format(name, show(saved[name]), show(given[name]))
end

local function other_data(saved, given, is_finished)
  local changed = first_difference(DATA, saved.data, given)
  if not changed then return nil end
  local name = first_difference(DATA, saved.first_data, given)
  if name then return ("its run has other data: %s differs"):format(name) end
  if is_finished then return nil end
  return ("its run has other data by now: the script changed %s on the way, and this is the first"):format(changed)
end

-- The graph may be as the run began, as it was saved, or as fit left it. Its wiring says which.
local function other_graph(given, ...)
  local has_other_constants, has_other_loss, has_unknown_loss
  for _, known in ipairs { ... } do
    if known and known.wiring == given.wiring then
      if known.constants ~= given.constants then
        has_other_constants = true
      elseif known.loss == given.loss then
        return nil
      elseif known.loss then
        has_other_loss = true
      else -- it was yet to be built again after an edit
        has_unknown_loss = true
      end
    end
  end
  if has_other_loss then return "its run has another custom loss, or other constants in it, or another view" end
  return has_other_constants and not has_unknown_loss and "its graph has other constants or frozen values"
end

-- Functions cannot be compared, but what they give can.
local function other_schedule(optimizer, last)
  if not last or type(optimizer.schedule) ~= "function" then return nil end
  local value = optimizers.factors(optimizer, last.step, 1, last.total)[1]
  if value == last.value then return nil end
  return ("its schedule gave %s at step %d, but this one gives %s"):format(spell(last.value), last.step, spell(value))
end

-- A new rate, or another number of epochs, applies to the epochs that remain. With none left it would be ignored.
local function other_plan(run, saved)
  if saved.identity.plans[plan_of(run)] then return nil end
  local epochs, lr = run.settings.epochs, run.settings.optimizer.lr
  local done = #saved.history + (saved.unfinished and 1 or 0)
  if epochs < done then return ("its run has done %d epochs, but this one has epochs = %d"):format(done, epochs) end
  if lr == saved.first_lr or lr == saved.lr then return nil end
  return ("its run has finished with lr = %s, but this one has %s"):format(spell(saved.first_lr), spell(lr))
end

---Why the run cannot continue the saved one, if it cannot.
---@param run table
---@param saved table
---@param left? { graph: table, data: any }|false How the saved run was left, if that was on this very graph.
---@param is_finished boolean Whether no epoch remains.
---@return string?
function identity.difference(run, saved, left, is_finished)
  local record, given = saved.identity, run.identity
  if not record then
    return run.first_dtype == "float64" and 'its run is in float32, but this one has precision = "f64"'
      or other_setting(saved.settings, identity.basic_settings(run), check.describe)
  end
  -- A function may read the model, and so give other examples now.
  if left and type(run.data) == "function" and left.data == run.data then
    for _, name in ipairs { "x", "y", "weights" } do given.first_data[name] = record.first_data[name] end
  end
  return other_setting(record.settings, given.settings, shorten)
    or other_data(record, given.first_data, is_finished)
    or other_graph(given.first_graph, record.first_graph, record.graph, left and left.graph)
    or other_schedule(run.settings.optimizer, record.factor)
    or is_finished and other_plan(run, saved)
    or nil
end

return identity
