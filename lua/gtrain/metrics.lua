-- Further scores for `evaluate` and for fit's validation. The built-in ones are in src/runtime/metrics.c.
local check = require "gtrain.check"
local core = require "gtrain.core"
local ends = require "gtrain.ends"
local labels = require "gtrain.labels"
local turns = require "gtrain.population.turns"

local metrics = {}

---Names among "accuracy", "auc", "f1", "mae", "r2" and "rmse", and functions under names of your own. A function gets
---the targets and the rows x outputs of predictions, as tensors on the CPU; and then the rows' weights, if any. The
---targets keep the shape that they have in the data.
---
---The predicted class is the largest output. A binary output is positive above 0.5, or above 0 under "bce_with_logits".
---A built-in metric is NaN if any prediction is, and one that does not suit the loss or targets raises before training.
---@alias gtrain.Metrics table<integer|string, string|fun(y: gtrain.tensor, predicted: gtrain.tensor, w?: any): number>

---Whether the best value of each built-in metric is its largest or its smallest.
metrics.MODES = { accuracy = "max", auc = "max", f1 = "max", r2 = "max", mae = "min", rmse = "min" }

---@class gtrain.metrics.Metric
---@field name string
---@field compute? function nil for a built-in one.

local function check_function(name, compute, what)
  -- The name becomes a column of the log, and a field beside `loss`.
  local is_name = type(name) == "string" and name:find '^[^,"\0-\31]+$' and name ~= "loss"
  check.that(is_name, name, what .. ": a function's name", 'text without commas or quotes, other than "loss"')
  return { name = name, compute = check.type(compute, ("%s: %s"):format(what, name), "function") }
end

---@param given any
---@param what string
---@return gtrain.metrics.Metric[] list In order of name, so that all ranks go through it alike.
function metrics.check(given, what)
  local list = {}
  if given == nil then return list end
  what = what .. ": metrics"
  check.that(type(given) == "table", given, what, 'a list, as in { "auc", "f1" }')
  for key, value in pairs(given) do
    if math.type(key) ~= "integer" then
      list[#list + 1] = check_function(key, value, what)
    elseif type(value) == "function" then
      check.fail("%s: a function needs a name, as in { cost = function(y, predicted) ... end }", what)
    else
      check.choice(value, what, metrics.MODES)
      list[#list + 1] = { name = value }
    end
  end
  table.sort(list, function(a, b) return a.name < b.name end)
  for i = 2, #list do
    if list[i].name == list[i - 1].name then check.fail("%s: %s is there twice", what, list[i].name) end
  end
  return list
end

local function compute_built_in(name, y, predicted, loss, what)
  local weights = loss.weights
  if loss.steps or loss.ignore then y, predicted, weights = labels.by_step(y, predicted, loss) end
  return core.metric(name, y, predicted, loss.kind, ("%s: the metric %s"):format(what, name), weights)
end

---Raises now, and not after the first epoch, if a built-in metric does not suit the targets.
---@param list gtrain.metrics.Metric[]
---@param g gtrain.graph
---@param term gtrain.term.Term
function metrics.check_targets(list, g, term)
  if #list == 0 then return end
  local shape = { term.rows, #ends.nodes(g, term.view, "outputs", "fit") }
  local blank <close> = core.zeros(shape, { device = "cpu", dtype = term.dtype })
  for _, metric in ipairs(list) do
    if not metric.compute then compute_built_in(metric.name, term.given.y, blank, select(3, term:alone()), "fit") end
  end
end

-- On copies, which the function may change or keep.
local function call(metric, y, predicted, weights, what)
  y = y and core.tensor(y, { device = "cpu", dtype = type(y) == "table" and predicted:dtype() or nil })
  local value = metric.compute(y, predicted:clone(), weights and weights:clone())
  return check.type(value, ("%s: the result of the metric %s"):format(what, metric.name), "number")
end

---The loss, the accuracy or the rmse, and each of the metrics, from one pass over the rows.
---@param list gtrain.metrics.Metric[]
---@param what string
---@param g gtrain.graph
---@param x any
---@param y any
---@param loss table As the core takes it.
---@return table<string, number>
function metrics.evaluate(list, what, g, x, y, loss)
  local scores, predicted <close> = turns.evaluate(g, x, y, loss)
  y = loss.y or y
  if loss.kind == "cross_entropy" then
    scores.accuracy = scores.accuracy or compute_built_in("accuracy", y, predicted, loss, what)
  end
  for _, metric in ipairs(list) do
    local name = metric.name
    scores[name] = metric.compute and call(metric, y, predicted, loss.weights, what)
      or scores[name] or compute_built_in(name, y, predicted, loss, what)
  end
  return scores
end

return metrics
