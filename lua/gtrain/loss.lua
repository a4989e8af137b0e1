-- Losses. The built-in ones are lowered to nodes in src/layer/loss.c.
local check = require "gtrain.check"
local core = require "gtrain.core"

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

---Binary cross entropy of probabilities clipped to [1e-7, 1 - 1e-7], over all elements. After a sigmoid node, training
---uses the logit, so a confidently wrong unit still learns.
---@param options? {}
---@return gtrain.loss
function makers.bce(options) return plain("bce", options) end

---Binary cross entropy from logits, exact at any size.
---@param options? {}
---@return gtrain.loss
function makers.bce_with_logits(options) return plain("bce_with_logits", options) end

---Cross entropy from logits, exact at any size. Targets are labels 1..K or rows of K probabilities. `class_weights`
---multiply each class's term, and the mean is over rows.
---@param options? { class_weights?: gtrain.TensorLike }
---@return gtrain.loss
function makers.cross_entropy(options)
  local weights = check.options(options, "gt.loss.cross_entropy", { "class_weights" }).class_weights
  if weights ~= nil then
    local what = "gt.loss.cross_entropy: class_weights"
    check.that(type(weights) == "table" or core.type_name(weights) == "gtrain.tensor", weights, what, "a list")
    for _, weight in ipairs(weights --[[@as table]]) do check.number(weight, what .. ": each", 0) end
    weights = core.tensor(weights, { device = "cpu", dtype = "float32" })
  end
  return core.userdata(metatable, { kind = "cross_entropy", class_weights = weights })
end

---A loss from a function that gets one row as two lists of nodes and gives a node; the loss is its mean over rows. The
---function is called once a graph, and again after an edit. It may use any node of the graph, and `gt.grad`.
---@param build fun(y_true: gtrain.node[], y_pred: gtrain.node[]): gtrain.Scalar
---@return gtrain.loss
function makers.custom(build)
  check.type(build, "gt.loss.custom: the argument", "function")
  return core.userdata(metatable, { kind = "custom", build = build })
end

local by_name = {}
for name, make in pairs(makers) do
  if name ~= "custom" then by_name[name] = make() end
end

---@param loss any
---@param what string
---@return gtrain.loss
function losses.check(loss, what)
  if type(loss) == "string" then return check.choice(loss, what .. ": loss", by_name) end
  local hint = type(loss) == "function" and "made by gt.loss (wrap a function in gt.loss.custom)"
    or 'a loss or its name, such as "mse" or "cross_entropy"'
  check.that(core.type_name(loss) == "gtrain.loss", loss, what .. ": loss", hint)
  return loss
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
---@return any x
---@return any y
---@return table description
function losses.bind(loss, g, x, y, what)
  local state = core.state(loss)
  if not state.build then return x, y, state end
  local _, width
  x, y, _, width = core.check_data(g, x, y, nil, what)
  local built = core.state(g).custom_losses
  if not (built[loss] and built[loss].revision == core.revision(g, what) and built[loss].width == width) then
    local node = build_node(state, g, core.targets(g, width), g:outputs())
    built[loss] = { kind = "custom", node = node, width = width, revision = core.revision(g, what) }
  end
  return x, y, built[loss]
end

local function compute_custom(state, y_true, y_pred)
  local gt = require "gtrain"
  local device = core.type_name(y_pred) == "gtrain.tensor" and y_pred:device() or nil
  y_pred = core.tensor(y_pred)
  local width = 1
  for dimension, size in ipairs(y_pred:shape()) do width = dimension > 1 and width * size or width end
  local g <close> = gt.graph { device = device }
  g:output(g:input(math.max(width, 1)))
  return g:evaluate({ x = y_pred, y = y_true }, makers.custom(state.build)).loss
end

local function has_node(list)
  for _, item in ipairs(type(list) == "table" and list or {}) do
    if type(item) ~= "number" then return core.type_name(item) == "gtrain.node" end
  end
  return false
end

---A loss's value, computed on the tensors' device or else the default one. For two lists of nodes it gives a node.
---@param y_true gtrain.TensorLike|gtrain.Nodes
---@param y_pred gtrain.TensorLike|gtrain.Nodes
---@param loss gtrain.LossLike
---@return any
function losses.compute(y_true, y_pred, loss)
  local state = core.state(losses.check(loss, "gt.compute_loss"))
  if has_node(y_pred) or has_node(y_true) then
    if not state.build then return core.loss_node(y_true, y_pred, state) end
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
