-- Losses. The built-in ones are lowered to nodes in src/layer/loss.c.
local builds = require "gtrain.loss_builds"
local check = require "gtrain.check"
local closures = require "gtrain.closures"
local core = require "gtrain.core"
local ends = require "gtrain.ends"
local lists = require "gtrain.list"

local losses = {}

---A loss. `loss(y_true, y_pred)` gives a number for tensors or tables, and a node for two lists of nodes.
---@class gtrain.loss
---@overload fun(y_true: any, y_pred: any): any

---A loss, or the name of a built-in one.
---@alias gtrain.LossLike gtrain.loss|"mse"|"mae"|"huber"|"bce"|"bce_with_logits"|"cross_entropy"

local metatable = { __name = "gtrain.loss" }

local function plain(kind, options)
  check.options(options, "gt.loss." .. kind, {})
  return core.userdata(metatable, { kind = kind })
end

---The losses.
---@class gtrain.Losses
local makers = {}
losses.makers = makers

---The mean squared difference, over all elements.
---@param options? {}
---@return gtrain.loss
function makers.mse(options) return plain("mse", options) end

---The mean absolute difference, over all elements.
---@param options? {}
---@return gtrain.loss
function makers.mae(options) return plain("mae", options) end

---Half the squared difference up to `delta` (1 by default) and linear beyond it, over all elements.
---@param options? { delta?: number }
---@return gtrain.loss
function makers.huber(options)
  local delta = check.options(options, "gt.loss.huber", { "delta" }).delta
  delta = delta == nil and 1 or check.number(delta, "gt.loss.huber: delta")
  check.that(delta > 0, delta, "gt.loss.huber: delta", "above 0")
  return core.userdata(metatable, { kind = "huber", delta = delta })
end

---Binary cross entropy of probabilities, over all elements; a prediction outside [0, 1] raises. After a sigmoid node it
---is taken from the logit, and so is exact at any size. Other probabilities are kept 1e-7 from 0 and 1, or
---1e-15 in float64.
---@param options? {}
---@return gtrain.loss
function makers.bce(options) return plain("bce", options) end

local function check_weights(weights, what)
  if weights == nil then return nil end
  check.that(type(weights) == "table" or core.type_name(weights) == "gtrain.tensor", weights, what, "a list")
  for _, weight in ipairs(weights --[[@as table]]) do check.number(weight, what .. ": each", 0) end
  return core.tensor(weights, { device = "cpu", dtype = "float64" })
end

---Binary cross entropy from logits, exact at any size. `pos_weight` multiplies the term of the positive class: one
---number for all outputs, or one for each.
---@param options? { pos_weight?: number|gtrain.TensorLike }
---@return gtrain.loss
function makers.bce_with_logits(options)
  local what = "gt.loss.bce_with_logits"
  local weight = check.options(options, what, { "pos_weight" }).pos_weight
  weight = check_weights(type(weight) == "number" and { weight } or weight, what .. ": pos_weight")
  if weight and #weight == 0 then check.fail("%s: pos_weight is empty", what) end
  return core.userdata(metatable, { kind = "bce_with_logits", pos_weight = weight })
end

local LARGEST_LABEL = 1 << 24 -- float32 tells whole numbers apart up to here

---@class gtrain.CrossEntropyOptions
---@field class_weights? gtrain.TensorLike They multiply each class's term. The mean is still over the labels.
---@field label_smoothing? number This share of each target is spread evenly over all classes. 0 by default.
---@field ignore? integer A label that does not count in the loss or the metrics, such as that of padding.

---Cross entropy from logits, exact at any size. After a softmax it takes the logits of that. Targets are labels 1..K or
---rows of K probabilities. Outputs with the shape `{ steps, K }` take such a target for each step.
---@param options? gtrain.CrossEntropyOptions
---@return gtrain.loss
function makers.cross_entropy(options)
  local what = "gt.loss.cross_entropy"
  options = check.options(options, what, { "class_weights", "label_smoothing", "ignore" })
  local smoothing, ignore = options.label_smoothing, options.ignore
  if smoothing ~= nil then check.number(smoothing, what .. ": label_smoothing", 0, 1) end
  if ignore ~= nil then
    check.that(type(ignore) == "number" and math.tointeger(ignore), ignore, what .. ": ignore", "a whole number")
    check.number(ignore, what .. ": ignore", -LARGEST_LABEL, LARGEST_LABEL)
  end
  return core.userdata(metatable, {
    kind = "cross_entropy", class_weights = check_weights(options.class_weights, what .. ": class_weights"),
    label_smoothing = smoothing ~= 0 and smoothing or nil, ignore = ignore and math.tointeger(ignore),
  })
end

---A loss from a function that gets one row as two lists of nodes and gives a node; the loss is its mean over rows.
---Outputs keep their shape, which targets of the same length share; other targets are flat. The
---function may use any node of the graph, and `gt.grad`. It is called once a graph, and again after an edit. After
---`g:replace(w, f(w))`, a handle that it captured from outside still means `w`.
---
---A loss that is made anew at each step reuses the nodes of the one before. Its function runs again only if an upvalue,
---global, table or tensor that it reads has changed, or if it calls something like `predict`, `print` or `math.random`.
---A handle that you keep from it expires at the next step, unless another node reads it, or it is an input or output of
---the graph or of a view.
---
---Parameters and layers that the function makes belong to it, and it gets them back each time that it runs. Those with
---a name, as in `g:param(0, "log_variance")`, also pass to any other function. The rest pass to the next function with
---the same code, if the last took one step and was dropped. One that is given another first value starts again from
---that. A warning says when parameters keep being added or started again.
---@param build fun(y_true: gtrain.node[], y_pred: gtrain.node[]): gtrain.Scalar
---@return gtrain.loss
function makers.custom(build)
  if type(build) ~= "function" then check.that(false, build, "gt.loss.custom: the argument", "a function") end
  local state = { kind = "custom", build = build, code = closures.code_of(build), first_build = false }
  return core.userdata(metatable, state)
end

local by_name = {}
for name, make in pairs(makers) do
  if name ~= "custom" then by_name[name] = make() end
end

---@param loss any
---@param what string
---@return gtrain.loss
function losses.check(loss, what)
  if type(loss) == "string" then return by_name[loss] or check.choice(loss, what .. ": loss", by_name) end
  if core.type_name(loss) == "gtrain.loss" then return loss end
  local hint = type(loss) == "function" and "made by gt.loss (wrap a function in gt.loss.custom)"
    or 'a loss or its name, such as "mse" or "cross_entropy"'
  check.that(false, loss, what .. ": loss", hint)
  return loss
end

---Its kind and its options, by name.
---@param loss gtrain.loss
---@return table<string, any>
function losses.settings(loss)
  local state = core.state(loss)
  return state.build and { kind = state.kind, build = state.build } or state
end

---Whether the last loss that was fitted is a custom one, or was one before a file or a clone left it behind.
---@param owner gtrain.graph.State|gtrain.ends.View
---@return boolean
function losses.last_is_custom(owner)
  if owner.last_loss then return core.state(owner.last_loss).build ~= nil end
  return owner.lacks_custom_loss == true
end

---Gives a clone the last loss that was fitted, unless that is a custom one, which may hold nodes of the original.
---@param from gtrain.graph.State|gtrain.ends.View
---@param to gtrain.graph.State
function losses.copy_last(from, to)
  to.lacks_custom_loss = losses.last_is_custom(from)
  to.last_loss = not to.lacks_custom_loss and from.last_loss or nil
end

---Why there is no last loss, for an error.
---@param state gtrain.graph.State
---@param view? gtrain.ends.View
---@return string
function losses.explain_absence(state, view)
  if not view and state.lacks_custom_loss then
    return "this graph was fitted with a custom loss, and custom losses are not saved or cloned"
  end
  return ("this %s has not been fitted with one"):format(view and "view" or "graph")
end

-- A built-in loss as the core takes it, for predictions that may be a sequence.
local function describe(state, steps)
  return state.kind == "cross_entropy" and steps and setmetatable({ steps = steps }, { __index = state }) or state
end

local function build_node(state, g, y_true, y_pred)
  local node = state.build(y_true, y_pred)
  if type(node) == "number" then return g:const(node) end
  check.that(core.type_name(node) == "gtrain.node", node, "the result of a custom loss", "a node")
  if node:graph() ~= g then check.fail "the result of a custom loss is a node of another graph" end
  return node
end

---Gives the data back with the loss as src/bind takes it. A custom one is built on the graph, unless it already is.
---@param loss gtrain.loss
---@param g gtrain.graph
---@param x any
---@param y any
---@param what string
---@param view? gtrain.ends.View
---@return any x
---@return any y
---@return table description
---@return integer? rows If the data has been checked on the way.
function losses.build(loss, g, x, y, what, view)
  local state = core.state(loss)
  if not state.build then return x, y, describe(state, lists.steps(ends.shape(g, view, what))) end
  local rows, width
  x, y, rows, width = core.check_data(g, x, y, ends.describe(view, nil, what), what)
  return x, y, builds.get(g, loss, view, width, what, build_node), rows
end

local function is_float64(value) return core.type_name(value) == "gtrain.tensor" and value:dtype() == "float64" end

local function compute_custom(state, y_true, y_pred)
  local gt = require "gtrain"
  local device = core.type_name(y_pred) == "gtrain.tensor" and y_pred:device() or nil
  y_pred = core.tensor(y_pred, { dtype = is_float64(y_true) and "float64" or nil })
  local shape, width = { table.unpack(y_pred:shape(), 2) }, 1
  for _, size in ipairs(shape) do width = width * size end
  local g <close> = gt.graph { device = device, precision = is_float64(y_pred) and "f64" or nil }
  g:output(g:input(#shape > 1 and width > 0 and shape or math.max(width, 1)))
  return g:evaluate({ x = y_pred, y = y_true }, makers.custom(state.build)).loss
end

local function has_node(list)
  for _, item in ipairs(type(list) == "table" and list or {}) do
    if type(item) ~= "number" then return core.type_name(item) == "gtrain.node" end
  end
  return false
end

---A loss's value, computed on the tensors' device or else the default one. For two lists of nodes it gives a node.
---It works in float64 if one of the two is a tensor of that.
---@param y_true gtrain.TensorLike|gtrain.Nodes
---@param y_pred gtrain.TensorLike|gtrain.Nodes
---@param loss gtrain.LossLike
---@return any
function losses.compute(y_true, y_pred, loss)
  local state = core.state(losses.check(loss, "gt.compute_loss"))
  if has_node(y_pred) or has_node(y_true) then
    if not state.build then
      return core.loss_node(y_true, y_pred, describe(state, lists.steps(lists.output_shape(y_pred))))
    end
    return build_node(state, core.graph_of(y_pred, "loss") or core.graph_of(y_true, "loss"), y_true, y_pred)
  end
  if state.build then return compute_custom(state, y_true, y_pred) end
  return core.compute_loss(y_true, y_pred, state)
end

function metatable.__call(loss, y_true, y_pred) return losses.compute(y_true, y_pred, loss) end

function metatable.__tostring(loss)
  local state = core.state(loss)
  return "gtrain.loss " .. state.kind .. (state.delta and (" (delta %g)"):format(state.delta) or "")
end

return losses
