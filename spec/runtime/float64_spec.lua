-- Training a graph of doubles: its data, its losses and its checkpoints.
local float64 = require "spec.support.float64"
local gt = require "gtrain"
local jobs = require "spec.distributed.jobs"
local support = require "spec.support"

local assert_tight, doubles, rounded, line = float64.assert_tight, float64.doubles, float64.rounded, float64.line
local X, Y, WEIGHTS, line_loss = float64.X, float64.Y, float64.WEIGHTS, float64.line_loss
local fit_options, dense = float64.fit_options, float64.dense

local function log_softmax(logits, k)
  local total = 0
  for _, logit in ipairs(logits) do total = total + math.exp(logit) end
  return logits[k] - math.log(total)
end

describe("the data of a float64 graph", function()
  support.each_device(function(device)
    it("has unrounded row weights, in training and in scores", function()
      local g <close>, w = line(device)
      local data = { x = doubles(X, device), y = Y, weights = WEIGHTS }
      local loss, slope = line_loss(0.3, X, Y, WEIGHTS)
      local scores = g:evaluate(data, "mse", { metrics = { "mae", first = function(y) return y[1] end } })
      assert_tight({ loss = loss, rmse = math.sqrt(loss), mae = (0.017 + 0.222 + 0.596) / 0.7, first = 0.2 }, scores)
      local record = g:fit(data, fit_options { validation = data, metrics = { "r2" } })[1]
      local after, mean = line_loss(0.3 - 0.1 * slope, X, Y, WEIGHTS), (0.02 - 0.18 + 0.44) / 0.7
      local spread = line_loss(mean, { 1, 1, 1 }, Y, WEIGHTS)
      assert_tight({ loss, after, 1 - after / spread }, { record.loss, record.val_loss, record.val_r2 })
      assert_tight(0.3 - 0.1 * slope, w:value())
    end)
  end)

  it("joins terms of either dtype", function()
    local g <close>, w = line "cpu"
    local terms = { { x = X, y = doubles(Y) }, { x = gt.tensor { 0.1, 2 }, y = { 0.3, 0.6 }, weight = 0.7 } }
    local first, first_slope = line_loss(0.3, X, Y)
    local second, second_slope = line_loss(0.3, { rounded(0.1), 2 }, { 0.3, 0.6 })
    assert_tight(first + 0.7 * second, g:fit(terms, fit_options())[1].loss)
    assert_tight(0.3 - 0.1 * (first_slope + 0.7 * second_slope), w:value())
  end)

  it("is rounded for a float32 graph", function()
    local function train(make)
      local g <close>, w = line("cpu", "f32")
      local data = { x = make(X), y = make(Y), weights = make(WEIGHTS) }
      local record = g:fit(data, fit_options { validation = data, metrics = { "mae" } })[1]
      return { record.loss, record.val_mae, w:value() }
    end
    assert.same(train(gt.tensor), train(doubles))
  end)

  for _, callback in ipairs { "on_epoch", "on_step" } do
    it("is converted again when " .. callback .. " changes the precision", function()
      local g <close>, w = line("cpu", "f32")
      local data, before = { x = X, y = doubles(Y), weights = WEIGHTS }, nil
      local history = g:fit(data, fit_options { epochs = 2, validation = data, patience = 5, [callback] = function()
        g:configure { precision = "f64" }
        before = before or w:value()
      end })
      local loss, slope = line_loss(before, X, Y, WEIGHTS)
      assert_tight({ loss, before - 0.1 * slope }, { history[2].loss, w:value() })
      assert_tight(line_loss(w:value(), X, Y, WEIGHTS), history[2].val_loss)
    end)
  end

  it("is read again after a change that float32 would not show", function()
    local g <close> = line "cpu"
    local y = { table.unpack(Y) }
    local history = g:fit({ x = X, y = y }, fit_options {
      epochs = 2, optimizer = gt.optim.sgd { lr = 0 }, on_epoch = function() y[1] = 0.2 + 1e-10 end,
    })
    assert_tight(line_loss(0.3, X, y), history[2].loss)
  end)

  it("is checked in its own range and digits", function()
    local g <close> = line "cpu"
    support.assert_raises("row 2, column 1 of x is inf", function()
      g:fit({ x = X, y = Y }, fit_options { validation = { x = { 1e100, math.huge }, y = { 0, 0 } } })
    end)
    support.assert_raises("row 1 has the label 1.0000000000009095", function()
      gt.compute_loss({ 1 + 2 ^ -40 }, doubles { { 0, 0 } }, "cross_entropy")
    end)
  end)

  it("is ranked by all its digits", function()
    local g <close> = gt.graph { device = "cpu", precision = "f64" }
    local x = { { 1, 1 + 1e-12 }, { 1 + 1e-12, 1 }, { 1, 1 + 2e-12 } }
    local scores = g:output(g:input(2)):evaluate({ x = x, y = { 2, 1, 2 } }, "cross_entropy",
      { metrics = { "auc", "f1" } })
    assert.same({ 1, 1, 1 }, { scores.accuracy, scores.auc, scores.f1 })
  end)

  it("trains a population of both precisions", function()
    local wide <close>, w = line "cpu"
    local narrow <close>, v = line("cpu", "f32")
    gt.fit_all({ narrow, wide }, { x = X, y = Y }, fit_options())
    local expected = 0.3 - 0.1 * select(2, line_loss(0.3, X, Y))
    assert_tight(expected, w:value())
    support.assert_close(expected, v:value())
  end)
end)

describe("a loss in float64", function()
  local function compute(y, predicted, loss) return gt.compute_loss(y, doubles(predicted, "cpu"), loss) end

  it("keeps the digits of its settings", function()
    assert_tight(0.1 * (0.7 - 0.05), compute({ 0.2 }, { 0.9 }, gt.loss.huber { delta = 0.1 }))
    assert_tight(0.3 * 0.1 * math.log(1 + math.exp(-0.9)) + 0.9 * math.log(1 + math.exp(0.9)),
      compute({ 0.1 }, { 0.9 }, gt.loss.bce_with_logits { pos_weight = 0.3 }))
    assert_tight(-math.log(1e-15), compute({ 1 }, { 0 }, "bce"))
    local logits, weights, expected = { 0.1, 0.7, -0.3 }, { 0.1, 0.2, 0.7 }, 0
    for k = 1, 3 do expected = expected - weights[k] * ((k == 2 and 0.9 or 0) + 0.1 / 3) * log_softmax(logits, k) end
    assert_tight(expected,
      compute({ 2 }, { logits }, gt.loss.cross_entropy { class_weights = weights, label_smoothing = 0.1 }))
  end)

  it("may be custom", function()
    assert_tight(0.7 * 0.1, compute({ 0.2 }, { 0.9 }, gt.loss.custom(function(y, p) return (p[1] - y[1]) * 0.1 end)))
  end)

  it("weighs rows by their labels that count", function()
    local g <close> = gt.graph { device = "cpu", precision = "f64" }
    local x, y = { { 0.1, 0.7 }, { 0.3, 0.2 }, { 0.9, -1 }, { 0, 0 } }, { 2, 1, 1, 0 }
    local loss, total = gt.loss.cross_entropy { ignore = 0 }, 0
    for row = 1, 3 do total = total - WEIGHTS[row] * log_softmax(x[row], y[row]) end
    g:output(g:input(2))
    local scores = g:evaluate({ x = x, y = y, weights = { 0.1, 0.2, 0.4, 9 } }, loss)
    assert_tight({ loss = total / 0.7, accuracy = 1 }, scores)
    assert_tight(math.exp(log_softmax(x[1], 1)) / 3, select(2, g:trace(x, y, loss)):get(1, 1))
  end)
end)

describe("a float64 graph", function()
  it("keeps its digits in clones, views, matrices and text", function()
    local g <close>, w = line "cpu"
    local matrices = g:matrices()
    local copies = { g:clone(), g:view { outputs = g:outputs() }, gt.from_matrices(matrices) }
    matrices.param_values = { 0.3 }
    copies[4] = gt.from_matrices(matrices, { precision = "f64" })
    for _, copy in ipairs(copies) do assert.same({ { 0.3 } }, copy:predict { 1 }:totable()) end
    w:set(1.23456789012345)
    assert.matches("= 1.23456789012345$", tostring(w))
    local path = support.temporary_file "view.c"
    copies[2]:export(path)
    assert.matches("1.23456789012345", support.read_file(path), 1, true)
  end)

  it("plans eight bytes a value", function()
    local function memory(precision)
      local g <close> = line("cpu", precision)
      return g:plan { training = true }.memory
    end
    local narrow, wide = memory "f32", memory "f64"
    for _, part in ipairs { "activations", "parameters", "optimizer" } do assert.equal(2 * narrow[part], wide[part]) end
  end)

  local function train(device, precision, more)
    gt.seed(1)
    local g <close> = gt.sequential { device = device, precision = precision, input_dim = 1,
      dense(3, "tanh"), dense(1) }
    more.optimizer, more.batch_size, more.resume = gt.optim.adam { lr = 0.1 }, 2, more.checkpoint ~= nil
    more.validation, more.patience = { x = Y, y = X }, 9
    local history = g:fit({ x = X, y = Y, weights = WEIGHTS }, fit_options(more))
    return { history[#history].loss, g:get_params():totable() }
  end

  support.each_device(function(device)
    it("resumes to the same bits, and only in its precision", function()
      local path = support.temporary_file "run.gtrain"
      train(device, "f64", { epochs = 2, checkpoint = path })
      support.assert_raises('its run has precision = "f64", but this one has "f32"', function()
        train(device, "f32", { epochs = 4, checkpoint = path })
      end)
      assert.same(train(device, "f64", { epochs = 4 }), train(device, "f64", { epochs = 4, checkpoint = path }))
    end)
  end)

  it("resumes a run that began in float32", function()
    local path = support.temporary_file "run.gtrain"
    local function run(epochs, checkpoint)
      return train("cpu", "f32", { epochs = epochs, checkpoint = checkpoint, on_epoch = function(record, g)
        if record.epoch == 1 then g:configure { precision = "f64" } end
      end })
    end
    run(2, path)
    assert.same(run(4), run(4, path))
  end)

  jobs.it("trains on several ranks as in one process, and in a population", function()
    local script = support.temporary_file("train.lua", [[
      local gt = require "gtrain"
      gt.seed(1)
      local function net()
        return gt.sequential { precision = "f64", input_dim = 3, gt.DenseMat { units = 4, bias = false },
          gt.BatchNorm {}, gt.Activation "tanh", gt.DenseMat { units = 1 } }
      end
      local nets, wide = { net(), net(), net() }, { dtype = "float64" }
      local data = { x = gt.randn({ 18, 3 }, wide), y = gt.randn(18, wide) }
      local function options()
        return { loss = "mse", epochs = 2, batch_size = 8, progress = false, optimizer = gt.optim.adam { eps = 1e-3 } }
      end
      nets[1]:fit(data, options())
      gt.fit_all({ nets[2], nets[3] }, data, options())
      local values = gt.cat { nets[1]:get_params(), nets[2]:get_params(), nets[3]:get_params() }
      if gt.rank() == gt.world_size() - 1 then gt.write(arg[1], values) end]])
    local single, shared = support.temporary_file "single.npy", support.temporary_file "shared.npy"
    assert.same({ "", 0 }, { support.run { "--device", "cpu", script, single } })
    jobs.succeed(3, { "--device", "cpu", script, shared },
      { each = function(rank) return { GTRAIN_CPU_KERNELS = rank == 1 and "portable" or nil } end })
    assert_tight(gt.read(single, { dtype = "float64" }), gt.read(shared, { dtype = "float64" }))
  end)
end)
