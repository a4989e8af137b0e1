-- The options of minimize, checked.
local check = require "gtrain.check"
local core = require "gtrain.core"
local losses = require "gtrain.loss"
local selection = require "gtrain.selection"

---@class gtrain.MinimizeOptions
---@field method? "lm"|"lbfgs" By default Levenberg-Marquardt for "mse" and for `residuals`, and else L-BFGS.
---@field loss? gtrain.LossLike "mse" by default. For "lm", any sum of squares.
---@field residuals? fun(y_true: gtrain.node[], y_pred: gtrain.node[]): any One row's; the loss is their mean square.
---@field params? gtrain.Params Only these move.
---@field iterations? integer The most that it takes; 10,000 by default.
---@field tolerance? number "lm" stops when the undamped step would change each parameter by less than this, or the loss
---  by less than its square (both relative) or than rounding. The default is 1e-10 in "f64" and 1e-5 in "f32". "lbfgs"
---  stops when each gradient times its parameter is below this times the loss, or rounding allows no further step. Its
---  defaults are 1e-8 and 1e-4.
---@field on_step? fun(iteration: integer, g: gtrain.graph, loss: number): any It may edit; `false` stops the run.
---@field every? integer Iterations between calls of `on_step`, and of a function that gives the data. 1 by default.
---@field progress? boolean false hides the bar.

local NAMES = { "method", "loss", "residuals", "params", "iterations", "tolerance", "on_step", "every", "progress" }
local METHODS = { lm = "lm", lbfgs = "lbfgs" }
local DEFAULT_ITERATIONS = 10000

local function mean_square(residuals)
  if type(residuals) == "number" or core.type_name(residuals) == "gtrain.node" then residuals = { residuals } end
  local what = "the result of residuals"
  check.that(type(residuals) == "table" and #residuals > 0, residuals, what, "a list of nodes that is not empty")
  local total
  for i = 1, #residuals do
    local residual = residuals[i]
    if type(residual) ~= "number" then check.type(residual, what .. ": each", "gtrain.node") end
    total = total and total + residual * residual or residual * residual
  end
  return #residuals == 1 and total or total / #residuals
end

local function loss_of(residuals)
  return losses.makers.custom(function(y_true, y_pred) return mean_square(residuals(y_true, y_pred)) end)
end

---@param options any
---@param what string
---@return table settings
return function(options, what)
  options = check.options(options, what, NAMES)
  local residuals = check.optional(options.residuals, what .. ": residuals", "function")
  if residuals and options.loss ~= nil then check.fail("%s: give loss or residuals, but not both", what) end
  local tolerance = options.tolerance
  if tolerance ~= nil then
    check.that(check.number(tolerance, what .. ": tolerance", 0, 1) > 0, tolerance, what .. ": tolerance", "above 0")
  end
  return {
    method = options.method ~= nil and check.choice(options.method, what .. ": method", METHODS) or nil,
    loss = residuals and loss_of(residuals) or losses.check(options.loss == nil and "mse" or options.loss, what),
    has_residuals = residuals ~= nil,
    params = options.params ~= nil and selection.new(options.params, what .. ": params") or nil,
    iterations = options.iterations == nil and DEFAULT_ITERATIONS
      or check.integer(options.iterations, what .. ": iterations", 0),
    tolerance = tolerance,
    on_step = check.optional(options.on_step, what .. ": on_step", "function"),
    every = options.every == nil and 1 or check.integer(options.every, what .. ": every"),
    progress = check.optional(options.progress, what .. ": progress", "boolean"),
  }
end
