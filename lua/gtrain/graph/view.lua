-- Views: a graph's nodes and parameters, run between other ends.
local calls = require "gtrain.calls"
local check = require "gtrain.check"
local core = require "gtrain.core"
local ends = require "gtrain.ends"
local fit = require "gtrain.fit"
local formulas = require "gtrain.loss_formulas"
local held_nodes = require "gtrain.held_nodes"
local lists = require "gtrain.list"
local losses = require "gtrain.loss"
local minimize = require "gtrain.minimize"

---@class gtrain.graph
local Graph = require "gtrain.graph.class"

---A graph with other inputs and outputs. It shares the graph's parameters and optimizers, and follows its edits.
---
---It raises if its outputs or loss need an input that it lacks. It survives `compact` and `resume`, and its outputs and
---computed inputs follow `replace`. Model files do not store views.
---@class gtrain.view
local View = {}

local metatable = { __name = "gtrain.view", __index = View }

local function hold(g, given, side)
  if given == nil then return nil end
  local what, nodes = "view: " .. side, {}
  if core.type_name(given) == "gtrain.node" then given = { given } end
  check.that(type(given) == "table", given, what, "a node or a list of nodes")
  check.only_items(given, what)
  for i = 1, #given do nodes[i] = check.type(given[i], what .. ": each", "gtrain.node") end
  if (core.graph_of(nodes, what) or g) ~= g then check.fail("%s are nodes of another graph", what) end
  if #nodes == 0 and side == "outputs" then check.fail "view: expected at least one output" end
  formulas.keep(g, nodes)
  return held_nodes.new(g, nodes, side)
end

---@class gtrain.ViewOptions
---@field inputs? gtrain.node|gtrain.node[] Any nodes; `x` then stands in for them. By default the graph's.
---@field outputs? gtrain.node|gtrain.node[] By default the graph's.

---The same nodes and parameters with other ends. It adds no nodes.
---@param options gtrain.ViewOptions
---@return gtrain.view
function Graph:view(options)
  core.check_graph(self, "view")
  options = check.options(options, "view", { "inputs", "outputs" })
  local view = { graph = self, inputs = hold(self, options.inputs, "inputs") }
  view.outputs, view.output_shape = hold(self, options.outputs, "outputs"), lists.output_shape(options.outputs)
  ends.pack(view, "view")
  return core.userdata(metatable, view)
end

local function open(view, what)
  check.that(core.type_name(view) == "gtrain.view", view, what .. ": self", "a view (methods are called with a colon)")
  local state = core.state(view)
  core.check_graph(state.graph, what)
  return state.graph, state
end

---As a graph's.
---@param x? gtrain.TensorLike
---@return gtrain.tensor
function View:predict(x)
  local g, view = open(self, "predict")
  return core.predict(g, x, nil, ends.describe(view, nil, "predict"))
end

---As a graph's. Parameters that the view does not reach get the gradient 0.
---@param x? gtrain.TensorLike
---@param y? gtrain.TensorLike
---@param loss? gtrain.LossLike
---@return number loss
function View:backward(x, y, loss)
  local g, view = open(self, "backward")
  return calls.backward(g, view, x, y, loss)
end

---As a graph's. Only the parameters that the loss reaches through the view are updated.
---@param x? gtrain.TensorLike
---@param y? gtrain.TensorLike
---@param options { loss?: gtrain.LossLike, optimizer: gtrain.optimizer }
---@return number loss Before the update.
function View:step(x, y, options)
  local g, view = open(self, "step")
  return calls.step(g, view, x, y, options)
end

---As a graph's. Callbacks get the graph, and a checkpoint holds all of it.
---@param data gtrain.Data|fun(epoch: integer): gtrain.Data
---@param options gtrain.FitOptions
---@return gtrain.EpochRecord[] history
function View:fit(data, options)
  local g, view = open(self, "fit")
  return fit.run(g, view, data, options)
end

---As a graph's. `on_step` gets the graph.
---@param data gtrain.Data|fun(draw: integer): gtrain.Data
---@param options? gtrain.MinimizeOptions
---@return gtrain.MinimizeResult
function View:minimize(data, options)
  local g, view = open(self, "minimize")
  return minimize.one(g, view, data, options)
end

---As a graph's.
---@param data gtrain.Data
---@param loss? gtrain.LossLike|gtrain.EvaluateOptions By default the last one that the view was fitted with.
---@param options? gtrain.EvaluateOptions
---@return { loss: number, accuracy?: number, rmse?: number, [string]: number }
function View:evaluate(data, loss, options)
  local g, view = open(self, "evaluate")
  return calls.evaluate(g, view, data, loss, options)
end

-- Makes the clone a graph whose own ends are the view's.
local function cut(clone, g, view, what)
  core.cut(g, ends.pack(view, what), clone, what)
  local state = core.state(clone)
  state.encoding = ends.encoding(g, view)
  losses.copy_last(view, state)
  return clone
end

---As a graph's.
---@param options? gtrain.PlanOptions
---@return gtrain.PlanStep[]|gtrain.TrainingPlan
function View:plan(options)
  local g, view = open(self, "plan")
  local clone <close> = g:clone()
  return cut(clone, g, view, "plan"):plan(options)
end

---As a graph's. A `.safetensors` file has all of the graph's parameters.
---@param path string
---@param options? gtrain.DrawingOptions|{ sparse: boolean }
function View:export(path, options)
  local g, view = open(self, "export")
  local clone <close> = g:clone()
  cut(clone, g, view, "export"):export(path, options)
end

function metatable.__tostring(view)
  local state = core.state(view)
  local function count(side) return state[side] and #state[side].nodes or "the graph's" end
  return ("gtrain.view (inputs: %s, outputs: %s)"):format(count "inputs", count "outputs")
end
