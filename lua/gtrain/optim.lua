-- Optimizers, with PyTorch's formulas and defaults. The updates are in kernels/step_functions.h.
local check = require "gtrain.check"
local core = require "gtrain.core"

local optimizers = {}

---An optimizer. It serves one graph and holds its moments, so passing it again continues.
---@class gtrain.optimizer
---@field lr number The learning rate, which may be changed between steps and epochs.

---@class gtrain.OptimizerOptions
---@field lr? number The learning rate.
---@field weight_decay? number Adds this times each value to its gradient; `adamw` shrinks the value instead.
---@field clip_norm? number Gradients are scaled down to this norm, taken over all parameters.
---@field schedule? "cosine"|fun(step: integer, total_steps: integer?): number A factor on `lr`; `step` is from 0.

local metatable = { __name = "gtrain.optimizer" }

local function option(options, name, default, what, most)
  if options[name] == nil then return default end
  return check.number(options[name], what .. ": " .. name, 0, most)
end

local function new(name, options, own_names, lr, weight_decay)
  local what = "gt.optim." .. name
  options = check.options(options, what, { "lr", "weight_decay", "clip_norm", "schedule", table.unpack(own_names) })
  local schedule = options.schedule
  if type(schedule) ~= "function" and schedule ~= nil then
    check.choice(schedule, what .. ": schedule", { cosine = true })
  end
  check.that(options.clip_norm ~= 0, 0, what .. ": clip_norm", "above 0")
  return {
    name = name,
    lr = option(options, "lr", lr, what),
    weight_decay = option(options, "weight_decay", weight_decay, what),
    clip_norm = option(options, "clip_norm", nil, what),
    schedule = schedule,
  }, options, what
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
  local state = core.state(check.type(optimizer, what .. ": optimizer", "gtrain.optimizer"))
  if state.graph and state.graph ~= g then
    check.fail("%s: this optimizer holds the moments of another graph; make a new one", what)
  end
  return state
end

local moments_metatable = { __gc = function(owned) core.release_moments(owned.graph, owned.id) end }

---@param state table
---@param g gtrain.graph
function optimizers.attach(state, g)
  if state.graph then return end
  state.graph, state.moments = g, core.new_moments(g)
  state.owner = setmetatable({ graph = g, id = state.moments }, moments_metatable)
end

---The schedule's factors for `count` steps from `first`, or nil without a schedule.
---@param state table
---@param first integer
---@param count integer
---@param total? integer
---@return number[]?
function optimizers.factors(state, first, count, total)
  if not state.schedule then return nil end
  local factors = {}
  for step = first, first + count - 1 do
    factors[step - first + 1] = state.schedule == "cosine" and (1 + math.cos(math.pi * step / total)) / 2
      or check.number(state.schedule(step, total), "the schedule's factor", 0)
  end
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
