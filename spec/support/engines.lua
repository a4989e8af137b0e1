-- Runs specs on every engine, and compares the float32 engines with the float64 reference.
local busted = require "busted"
local gt = require "gtrain"
local support = require "spec.support"

local engines = {}

engines.ON_DEVICE = { "lifted", "scalar" }

---Runs `define` in a describe block for the reference engine, and for the other two on each device.
---@param define fun(options: fun(more?: table): table) `options` gives what `gt.graph` takes, with `more` added.
function engines.each(define)
  local function describe(engine, device)
    busted.describe("with the " .. engine .. " engine", function()
      define(function(more)
        local options = more or {}
        options.engine, options.device = engine, device
        return options
      end)
    end)
  end
  describe("reference", "cpu")
  support.each_device(function(device)
    for _, engine in ipairs(engines.ON_DEVICE) do describe(engine, device) end
  end)
end

---The results of one method of each node, such as "id", "value" or "grad".
function engines.collect(nodes, method)
  local results = {}
  for i, node in ipairs(nodes) do results[i] = node[method](node) end
  return results
end

local function largest(values)
  if type(values) == "number" then return math.abs(values) end
  local most = 0
  for _, value in ipairs(values) do most = math.max(most, largest(value)) end
  return most
end

---Asserts equality up to float32 rounding, which in a sum follows the largest terms and not the result.
---@param what string Starts the message of a failure.
---@param slack? number A factor on the tolerance.
function engines.assert_rounded(what, expected, actual, slack)
  slack = slack or 1
  local tolerance = { rtol = 2e-5 * slack, atol = (4e-6 * largest(expected) + 1e-7) * slack }
  support.assert_close({ [what] = expected }, { [what] = actual }, tolerance)
end

---What a graph predicts, and its loss and gradients, with the same random numbers at every call.
---@param case { x: any, y: any, loss?: any }
function engines.measure(g, case)
  gt.seed(1)
  local outputs = g:predict(case.x):totable()
  gt.seed(2)
  local loss = g:backward(case.x, case.y, case.loss or "mse")
  return { outputs = outputs, loss = loss, gradients = engines.collect(g:params(), "grad") }
end

---@param what string
---@param expected table From `measure`, as is `actual`.
function engines.assert_same_measures(what, expected, actual, slack)
  for _, part in ipairs { "outputs", "loss", "gradients" } do
    engines.assert_rounded(what .. " " .. part, expected[part], actual[part], slack)
  end
end

---Asserts that both engines of a device give the reference's outputs, loss and gradients.
---@param case { graph: any, x: any, y: any, loss?: any, slack?: number }
function engines.assert_agree(case, device)
  local reference <close> = case.graph:clone { engine = "reference", device = "cpu" }
  local expected = engines.measure(reference, case)
  for _, engine in ipairs(engines.ON_DEVICE) do
    local g <close> = case.graph:clone { engine = engine, device = device }
    engines.assert_same_measures(engine, expected, engines.measure(g, case), case.slack)
  end
end

local function train(case, options)
  local g <close> = case.graph:clone(options)
  gt.seed(3)
  local history = g:fit(case, {
    loss = case.loss or "mse", epochs = 2, batch_size = #case.x // 2 + 1, progress = false,
    optimizer = gt.optim.sgd { lr = 0.02, momentum = 0.5, weight_decay = 0.1 },
  })
  return { history[1].loss, history[2].loss }, engines.collect(g:params(), "value")
end

---Asserts that two short epochs on both engines of a device end where the reference's do.
function engines.assert_train_alike(case, device)
  local expected_losses, expected_values = train(case, { engine = "reference", device = "cpu" })
  for _, engine in ipairs(engines.ON_DEVICE) do
    local losses, values = train(case, { engine = engine, device = device })
    engines.assert_rounded(engine .. " losses", expected_losses, losses, case.slack)
    engines.assert_rounded(engine .. " parameters", expected_values, values, case.slack)
  end
end

---The same for a GPU's `steps` schedule, in which CUDA stitches tasks together.
function engines.assert_trains_in_steps(case, device)
  local expected_losses, expected_values = train(case, { engine = "reference", device = "cpu" })
  local losses, values = train(case, { schedule = "steps", device = device })
  engines.assert_rounded("losses", expected_losses, losses, case.slack)
  engines.assert_rounded("parameters", expected_values, values, case.slack)
end

---Asserts that the reference's gradients are the central differences of its loss.
---@param most? integer How many parameters to try, evenly spread; all by default.
function engines.assert_finite_differences(case, most)
  local g <close> = case.graph:clone { engine = "reference", device = "cpu" }
  local function loss()
    gt.seed(2)
    return g:backward(case.x, case.y, case.loss or "mse")
  end
  loss()
  local params = g:params()
  local gradients = engines.collect(params, "grad")
  local expected, actual = {}, {}
  for i = 1, #params, math.max(1, #params // (most or #params + 1)) do
    local param, value = params[i], params[i]:value()
    -- Parameters are float32, so the step that counts is the one read back.
    local function moved(step)
      param:set(value + step)
      return loss(), param:value()
    end
    local loss_above, above = moved(1e-6)
    local loss_below, below = moved(-1e-6)
    param:set(value)
    expected["node " .. param:id()] = (loss_above - loss_below) / (above - below)
    actual["node " .. param:id()] = gradients[i]
  end
  support.assert_close(expected, actual, { rtol = 1e-5, atol = 2e-8 })
end

return engines
