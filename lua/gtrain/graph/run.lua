-- Running and training.
local check = require "gtrain.check"
local core = require "gtrain.core"
local fit = require "gtrain.fit"
local losses = require "gtrain.loss"
local optimizers = require "gtrain.optim"

---@class gtrain.graph
local Graph = require "gtrain.graph.class"

---The outputs, as rows x outputs on the device of `x`. A flat `x` is one row and gives a vector, except in a graph with
---one input, where it is a column of rows. A graph without inputs takes nil.
---@param x? gtrain.TensorLike
---@return gtrain.tensor
function Graph:predict(x) return core.predict(self, x) end

local function mean_of_output(g, what)
  local outputs = g:outputs()
  if #outputs ~= 1 then
    check.fail("%s: without a loss the graph must have one output, but it has %d", what, #outputs)
  end
  return { kind = "custom", node = outputs[1] }
end

---Gives the loss, and sets (never accumulates) every parameter's gradient. Without `y` and `loss`, the loss is the
---mean of the single output.
---@param x? gtrain.TensorLike
---@param y? gtrain.TensorLike
---@param loss? gtrain.LossLike
---@return number loss
function Graph:backward(x, y, loss)
  core.check_graph(self, "backward")
  if y == nil and loss == nil then return core.backward(self, x, nil, mean_of_output(self, "backward")) end
  return core.backward(self, losses.bind(losses.check(loss, "backward"), self, x, y, "backward"))
end

---The value of every node, and the loss's gradient by every node: each N x rows. Without `y` and `loss`, the values are
---those of a prediction, and the loss is the mean of the single output.
---@param x? gtrain.TensorLike
---@param y? gtrain.TensorLike
---@param loss? gtrain.LossLike
---@return gtrain.tensor value
---@return gtrain.tensor? grad nil if there is neither a loss nor a single output.
function Graph:trace(x, y, loss)
  core.check_graph(self, "trace")
  if y ~= nil or loss ~= nil then
    return core.trace(self, losses.bind(losses.check(loss, "trace"), self, x, y, "trace"))
  end
  local outputs = self:outputs()
  return core.trace(self, x, nil, #outputs == 1 and { kind = "custom", node = outputs[1], of_prediction = true } or nil)
end

---One update, on all the given rows. A loss that is not finite raises and changes nothing.
---@param x? gtrain.TensorLike
---@param y? gtrain.TensorLike
---@param options { loss: gtrain.LossLike, optimizer: gtrain.optimizer }
---@return number loss Before the update.
function Graph:step(x, y, options)
  core.check_graph(self, "step")
  options = check.options(options, "step", { "loss", "optimizer" })
  local optimizer = optimizers.check(options.optimizer, self, "step")
  if optimizer.schedule == "cosine" then
    check.fail 'step: the "cosine" schedule needs the total number of steps, which only fit knows'
  end
  local loss, rows
  if y == nil and options.loss == nil then
    loss = mean_of_output(self, "step")
  else
    x, y, loss = losses.bind(losses.check(options.loss, "step"), self, x, y, "step")
  end
  x, y, rows = core.check_data(self, x, y, loss, "step")
  optimizers.attach(optimizer, self)
  local factors = optimizers.factors(optimizer, core.steps_taken(self, optimizer.moments), 1)
  local steps = { batch_size = rows, first = 0, count = 1, factors = factors, saves = true }
  local total, problem = core.train(self, x, y, loss, optimizer, steps, "step")
  if not total then
    core.rewind(self)
    check.fail("step: %s", problem)
  end
  return total / rows
end

---Trains for some epochs. The short last batch is trained on, and weighted by its rows. A loss that stops being
---finite raises; after that or any other error, the parameters are those of the last whole epoch.
---@param data gtrain.Examples It must not change during the call.
---@param options gtrain.FitOptions
---@return gtrain.EpochRecord[] history
function Graph:fit(data, options) return fit.run(self, data, options) end

---The mean loss, with `accuracy` for a classifying loss and otherwise `rmse`.
---@param data gtrain.Examples
---@param loss? gtrain.LossLike By default the last one fitted.
---@return { loss: number, accuracy?: number, rmse?: number }
function Graph:evaluate(data, loss)
  loss = loss or core.check_graph(self, "evaluate").last_loss
  if not loss then check.fail "evaluate: name a loss; this graph has not been fitted with one" end
  fit.check_examples(data, "evaluate: data")
  return core.evaluate(self, losses.bind(losses.check(loss, "evaluate"), self, data.x, data.y, "evaluate"))
end
