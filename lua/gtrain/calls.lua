-- The single calls that graphs and views share. `view` is nil for the graph's own ends.
local check = require "gtrain.check"
local core = require "gtrain.core"
local ends = require "gtrain.ends"
local losses = require "gtrain.loss"
local metrics = require "gtrain.metrics"
local optimizers = require "gtrain.optim"
local terms = require "gtrain.terms"

local calls = {}

local function mean_of_output(g, view, what)
  local outputs = ends.nodes(g, view, "outputs", what)
  if #outputs ~= 1 then
    check.fail("%s: without a loss the %s must have one output, but it has %d", what, view and "view" or "graph",
      #outputs)
  end
  return ends.describe(view, { kind = "custom", node = outputs[1] }, what)
end

---What the core takes for one batch. Without `y` and `loss`, the loss is the mean of the single output.
---@param g gtrain.graph
---@param view? gtrain.ends.View
---@param x any
---@param y any
---@param loss any
---@param what string
---@return any x
---@return any y
---@return table description
---@return integer? rows If the data has been checked on the way.
function calls.bind(g, view, x, y, loss, what)
  x, y = core.take_mirrors(x, y)
  if y == nil and loss == nil then return x, nil, (mean_of_output(g, view, what)) end
  return terms.bind(losses.check(loss, what), g, x, y, what, view)
end

---@param g gtrain.graph
---@param view? gtrain.ends.View
---@param x any
---@param y any
---@param loss any
---@return number
function calls.backward(g, view, x, y, loss)
  core.check_graph(g, "backward")
  return core.backward(g, calls.bind(g, view, x, y, loss, "backward"))
end

local STEP_OPTIONS = { "loss", "optimizer" }

---@param g gtrain.graph
---@param view? gtrain.ends.View
---@param x any
---@param y any
---@param options any
---@return number
function calls.step(g, view, x, y, options)
  core.check_graph(g, "step")
  if options == nil and type(y) == "table" and y.optimizer then
    check.fail "step: the options come third, as in g:step(data.x, data.y, options); y may be nil"
  end
  options = check.options(options, "step", STEP_OPTIONS)
  local optimizer = optimizers.check(options.optimizer, g, "step")
  if optimizer.schedule == "cosine" and not optimizer.total_steps then
    check.fail 'step: the "cosine" schedule needs the total number of steps; give the optimizer total_steps'
  end
  local loss, rows
  x, y, loss, rows = calls.bind(g, view, x, y, options.loss, "step")
  if not rows then x, y, rows = core.check_data(g, x, y, loss, "step") end
  optimizers.assign(optimizer, g, "step")
  optimizers.attach(optimizer, g)
  local factors = (optimizer.schedule or optimizer.warmup)
    and optimizers.factors(optimizer, core.steps_taken(g, optimizer.moments), 1, optimizer.total_steps)
  local steps = { batch_size = rows, first = 0, count = 1, factors = factors, saves = true }
  local total, problem = core.train(g, x, y, loss, optimizer, steps, "step")
  if not total then
    core.rewind(g)
    check.fail("step: %s", problem)
  end
  core.keep_steps(g)
  return total / rows
end

local EVALUATE_OPTIONS = { "loss", "metrics" }

local releaser = { __close = function(list) for _, term in ipairs(list) do term:release() end end }

---@param g gtrain.graph
---@param view? gtrain.ends.View
---@param data any
---@param loss any
---@param options any
---@return table<string, number>
function calls.evaluate(g, view, data, loss, options)
  if type(loss) == "table" and options == nil then loss, options = nil, loss end
  options = check.options(options, "evaluate", EVALUATE_OPTIONS)
  if loss and options.loss then check.fail "evaluate: the loss is given twice" end
  local wanted, state = metrics.check(options.metrics, "evaluate"), core.check_graph(g, "evaluate")
  loss = loss or options.loss or (view or state).last_loss
  terms.check(data, "evaluate: data")
  local is_list = terms.examples(data) == data
  if not (loss or is_list) then check.fail("evaluate: name a loss; %s", losses.explain_absence(state, view)) end
  loss = loss and losses.check(loss, "evaluate")
  if not is_list and data.weights == nil then -- the core then checks the data as it runs, and only once
    data = data.encoding and require "gtrain.data.align"(data, ends.encoding(g, view), "evaluate: the data") or data
    return metrics.evaluate(wanted, "evaluate", g, terms.bind(loss, g, data.x, data.y, "evaluate", view))
  end
  local list <close> = setmetatable({}, releaser)
  terms.take(list, data, { graph = g, view = view, loss = loss }, state.encoding, "evaluate", "evaluate: the data")
  for _, term in ipairs(list) do term:bind(g) end
  return terms.evaluate(list, g, wanted, "evaluate")
end

return calls
