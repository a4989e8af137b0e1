-- Optimizers, with PyTorch's formulas and defaults. The updates are in kernels/shared/step_functions.h.
local check = require "gtrain.check"
local copy_of = require "gtrain.copy"
local core = require "gtrain.core"
local selection = require "gtrain.selection"

local optimizers = {}

---An optimizer. It serves one graph and holds its moments, so passing it again continues.
---@class gtrain.optimizer
---@field lr number The learning rate, which may be changed between steps and epochs.

---@class gtrain.OptimizerOptions
---@field lr? number The learning rate.
---@field weight_decay? number Adds this times each value to its gradient; `adamw` shrinks the value instead.
---@field clip_norm? number Gradients are scaled down to this norm, taken over all parameters that train.
---@field schedule? "cosine"|fun(step: integer, total_steps: integer?): number A factor on the learning rate. "cosine"
---  anneals it from 1 to `min_factor`, where it stays. A function's `step` counts from 0.
---@field total_steps? integer The schedule's length. With it, the schedule runs on over `step` and several fits.
---@field warmup? integer For this many steps the factor is `(step + 1) / warmup`, times the result of a schedule
---  function. A cosine begins after them.
---@field min_factor? number The factor at which the cosine ends; 0 by default.
---@field params? gtrain.Params Only these train. A layer includes the weights that it grows later.
---@field groups? gtrain.ParameterGroup[] Other settings for some parameters. None may be in two groups.

---@class gtrain.ParameterGroup
---@field params gtrain.Params A layer includes the weights that it grows later.
---@field lr? number In place of the optimizer's. It follows the schedule, but not changes to `optimizer.lr`.
---@field weight_decay? number In place of the optimizer's.
---@field min? number A parameter that an update leaves below this is set to it, unless it is frozen.
---@field max? number Likewise.

local metatable = { __name = "gtrain.optimizer" }

local function option(options, name, default, what, most)
  if options[name] == nil then return default end
  return check.number(options[name], what .. ": " .. name, 0, most)
end

local function check_schedule(state, options, what)
  local schedule = options.schedule
  if type(schedule) ~= "function" and schedule ~= nil then
    check.choice(schedule, what .. ": schedule", { cosine = true })
  end
  local total = options.total_steps ~= nil and check.integer(options.total_steps, what .. ": total_steps") or nil
  local warmup = options.warmup ~= nil and check.integer(options.warmup, what .. ": warmup", 0) or nil
  if total and not (schedule or warmup) then check.fail("%s: total_steps needs a schedule or warmup", what) end
  check.that(not total or (warmup or 0) <= total, warmup, what .. ": warmup", "at most total_steps")
  if options.min_factor ~= nil and schedule ~= "cosine" then
    check.fail('%s: min_factor needs schedule = "cosine"', what)
  end
  state.schedule, state.total_steps, state.warmup = schedule, total, warmup
  state.min_factor = option(options, "min_factor", nil, what, 1)
end

local function bound(group, name, what)
  local value = group[name]
  if value == (name == "min" and -math.huge or math.huge) then return nil end
  return value ~= nil and check.number(value, what .. ": " .. name) or nil
end

local function check_group(given, weight_decay, what)
  check.options(check.type(given, what, "table"), what, { "params", "lr", "weight_decay", "min", "max" })
  local group = {
    lr = option(given, "lr", nil, what), weight_decay = option(given, "weight_decay", weight_decay, what),
    min = bound(given, "min", what), max = bound(given, "max", what),
    set = selection.new(given.params, what .. ": params"),
  }
  check.that(not (group.min and group.max) or group.min <= group.max, group.min, what .. ": min", "at most max")
  return group
end

-- The first group is the optimizer's own.
local function check_groups(options, weight_decay, what)
  local given = check.optional(options.groups, what .. ": groups", "table") or {}
  check.that(#given > 0 or next(given) == nil, given, what .. ": groups", "a list, as in { { params = p, lr = 0.1 } }")
  check.only_items(given, what .. ": groups")
  if options.params == nil and #given == 0 then return nil end
  local set = options.params ~= nil and selection.new(options.params, what .. ": params") or nil
  local groups = { { set = set, weight_decay = weight_decay } }
  for i = 1, #given do groups[i + 1] = check_group(given[i], weight_decay, ("%s: group %d"):format(what, i)) end
  return groups
end

local function new(name, options, own_names, lr, weight_decay)
  local what = "gt.optim." .. name
  options = check.options(options, what, {
    "lr", "weight_decay", "clip_norm", "schedule", "total_steps", "warmup", "min_factor", "params", "groups",
    table.unpack(own_names),
  })
  check.that(options.clip_norm ~= 0, 0, what .. ": clip_norm", "above 0")
  local state = {
    name = name,
    lr = option(options, "lr", lr, what),
    weight_decay = option(options, "weight_decay", weight_decay, what),
    clip_norm = option(options, "clip_norm", nil, what),
  }
  check_schedule(state, options, what)
  state.groups = check_groups(options, state.weight_decay, what)
  return state, options, what
end

---The optimizers.
---@class gtrain.Optimizers
local makers = {}
optimizers.makers = makers

---@class gtrain.SgdOptions: gtrain.OptimizerOptions
---@field momentum? number 0 by default.
---@field nesterov? boolean

---Stochastic gradient descent. `lr` is 1e-3 by default.
---@param options? gtrain.SgdOptions
---@return gtrain.optimizer
function makers.sgd(options)
  local state, given, what = new("sgd", options, { "momentum", "nesterov" }, 1e-3, 0)
  state.momentum = option(given, "momentum", 0, what)
  state.rule = check.optional(given.nesterov, what .. ": nesterov", "boolean") and "nesterov" or "sgd"
  if given.nesterov and state.momentum == 0 then check.fail("%s: nesterov needs a momentum above 0", what) end
  return core.userdata(metatable, state)
end

---@class gtrain.AdamOptions: gtrain.OptimizerOptions
---@field betas? number[] `{ 0.9, 0.999 }` by default.
---@field eps? number 1e-8 by default.

local function adam(name, options, weight_decay)
  local state, given, what = new(name, options, { "betas", "eps" }, 1e-3, weight_decay)
  local betas = check.optional(given.betas, what .. ": betas", "table") or { 0.9, 0.999 }
  if #betas ~= 2 then check.fail("%s: betas must be two numbers, got %d", what, #betas) end
  for _, beta in ipairs(betas) do
    check.that(check.number(beta, what .. ": each of betas", 0) < 1, beta, what .. ": each of betas", "below 1")
  end
  state.rule, state.momentum, state.smoothing = "adam", betas[1], betas[2]
  state.eps, state.decoupled = option(given, "eps", 1e-8, what), name == "adamw"
  return core.userdata(metatable, state)
end

---Adam. `lr` is 1e-3 by default.
---@param options? gtrain.AdamOptions
---@return gtrain.optimizer
function makers.adam(options) return adam("adam", options, 0) end

---Adam with its weight decay, 0.01 by default, applied to the parameters and not their gradients.
---@param options? gtrain.AdamOptions
---@return gtrain.optimizer
function makers.adamw(options) return adam("adamw", options, 0.01) end

---@class gtrain.RmspropOptions: gtrain.OptimizerOptions
---@field alpha? number 0.99 by default.
---@field eps? number 1e-8 by default.

---RMSprop. `lr` is 0.01 by default.
---@param options? gtrain.RmspropOptions
---@return gtrain.optimizer
function makers.rmsprop(options)
  local state, given, what = new("rmsprop", options, { "alpha", "eps" }, 1e-2, 0)
  state.rule, state.smoothing = "rmsprop", option(given, "alpha", 0.99, what, 1)
  state.eps = option(given, "eps", 1e-8, what)
  return core.userdata(metatable, state)
end

---Gives the optimizer's state, if it can serve this graph.
---@param optimizer any
---@param g gtrain.graph
---@param what string
---@return table
function optimizers.check(optimizer, g, what)
  if getmetatable(optimizer) ~= metatable or type(optimizer) ~= "userdata" then -- each step comes here
    check.type(optimizer, what .. ": optimizer", "gtrain.optimizer")
  end
  local state = core.state(optimizer)
  if state.graph and state.graph ~= g then
    check.fail("%s: this optimizer holds the moments of another graph; make a new one", what)
  end
  return state
end

---One with the same settings, which serves no graph yet.
---@param optimizer gtrain.optimizer
---@return gtrain.optimizer
function optimizers.copy(optimizer)
  local state = copy_of(core.state(optimizer))
  state.graph, state.moments, state.owner, state.assignment = nil, nil, nil, nil
  return core.userdata(metatable, state)
end

local moments_metatable = { __gc = function(owned) core.release_moments(owned.graph, owned.id) end }

---@param state table
---@param g gtrain.graph
function optimizers.attach(state, g)
  if state.graph then return end
  state.graph, state.moments = g, core.new_moments(g)
  state.owner = setmetatable({ graph = g, id = state.moments }, moments_metatable)
end

---Tells the core which parameter is in which group, unless it knows that for this wiring.
---@param state table
---@param g gtrain.graph
---@param what string
function optimizers.assign(state, g, what)
  if not state.groups then return end
  local wiring, _, slots = core.structure(g, what)
  if state.graph and state.wiring == wiring and state.slots == slots then return end
  local groups = {}
  for i, group in ipairs(state.groups) do
    groups[i] = setmetatable({ params = group.set and selection.resolve(group.set, g, what) }, { __index = group })
  end
  state.assignment, state.wiring, state.slots = core.groups(g, groups, what), wiring, slots
end

local function factor_at(state, step, total)
  local warmup, least = state.warmup or 0, state.min_factor or 0
  local rise = step < warmup and (step + 1) / warmup or 1
  if state.schedule ~= "cosine" then
    return state.schedule and rise * check.number(state.schedule(step, total), "the schedule's factor", 0) or rise
  end
  if step < warmup or step >= total then return step < warmup and rise or least end
  return least + (1 - least) * (1 + math.cos(math.pi * (step - warmup) / (total - warmup))) / 2
end

local last_factors = {} -- the members of a population ask for the same ones in turn

---The schedule's factors for `count` steps from `first`, or nil without a schedule. They must not be changed.
---@param state table
---@param first integer
---@param count integer
---@param total? integer
---@return number[]?
function optimizers.factors(state, first, count, total)
  if not state.schedule and first >= (state.warmup or 0) then return nil end
  local key = count > 1 and type(state.schedule) ~= "function"
    and ("%s %s %a %d %d %s"):format(state.schedule, state.warmup, state.min_factor or 0, first, count, total)
  if key and key == last_factors.key then return last_factors.list end
  local factors = {}
  for step = first, first + count - 1 do factors[step - first + 1] = factor_at(state, step, total) end
  if key then last_factors = { key = key, list = factors } end
  return factors
end

function metatable.__index(optimizer, key)
  if key == "lr" then return core.state(optimizer).lr end
end

function metatable.__newindex(optimizer, key, value)
  if key ~= "lr" then check.fail("an optimizer's only writable field is lr, not %s", check.describe(key)) end
  core.state(optimizer).lr = check.number(value, "optimizer.lr", 0)
end

function metatable.__tostring(optimizer)
  local state = core.state(optimizer)
  return ("gtrain.optimizer %s (lr %g)"):format(state.name, state.lr)
end

return optimizers
