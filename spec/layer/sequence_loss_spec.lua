-- Cross entropy by step, with smoothing and ignored labels, and bce's pos_weight.
local figures = require "spec.support.layer_figures"
local gt = require "gtrain"
local support = require "spec.support"
local wave = require "spec.support.wave"

local assert_close, assert_raises = support.assert_close, support.assert_raises

local LOGITS, LABELS = wave({ 2, 3, 4 }, 0) * 3, gt.tensor { { 1, 4, 2 }, { 3, 1, 1 } }

-- Its outputs are its inputs plus a parameter each, which starts at 0 and so has their gradient.
local function model(shape, device)
  local g, shifts = gt.graph { device = device or "cpu" }, {}
  local x = g:input(shape)
  for i in ipairs(x) do shifts[i] = g:param(0) end
  return g:output(x + gt.list(shifts, shape))
end

local CASES = {
  { "labels by step", gt.loss.cross_entropy(), LABELS },
  { "smoothing", gt.loss.cross_entropy { label_smoothing = 0.2 }, LABELS },
  { "an ignored label", gt.loss.cross_entropy { ignore = 1, label_smoothing = 0.1 }, LABELS },
  { "probabilities by step", gt.loss.cross_entropy { label_smoothing = 0.1 },
    wave({ 6, 4 }, 2):softmax():reshape { 2, 3, 4 } },
  { "pos_weight", gt.loss.bce_with_logits { pos_weight = wave({ 12 }, 3) + 1 }, wave({ 2, 3, 4 }, 2):abs() },
}

describe("a loss has PyTorch's value and gradients with", function()
  for _, case in ipairs(CASES) do
    local name, loss, y = table.unpack(case)
    local expected, gradient = figures[name].loss, gt.tensor(figures[name].x):reshape { 2, 12 }:sum(1)

    support.each_device(function(device)
      it(name, function()
        local g <close> = model({ 3, 4 }, device)
        assert_close(expected, g:backward(LOGITS, y, loss))
        assert_close(gradient, g:get_grads())
      end)
    end)

    it(name .. ", in every call that takes a loss", function()
      local g, data = model { 3, 4 }, { x = LOGITS, y = y }
      local options = { loss = loss, optimizer = gt.optim.sgd { lr = 1 } }
      assert_close(expected, loss(y:to "cpu", LOGITS:to "cpu"))
      assert_close(expected, g:evaluate(data, loss).loss)
      assert_close(2 * expected, g:evaluate({ data, data }, loss).loss)
      local _, by_node = g:trace(LOGITS, y, loss)
      assert_close(figures[name].x, by_node:rows(1, 12):transpose():reshape { 24 })
      assert.is_true(g:plan { training = true, loss = loss }.bytes > 0)
      assert_close(expected, g:clone():step(LOGITS, y, { loss = loss, optimizer = gt.optim.sgd() }))
      options.progress = false
      assert_close(expected, g:fit(data, options)[1].loss)
      assert_close(-gradient, g:get_params())

      local path = support.temporary_file "model.gtrain"
      g:set_params(gt.zeros(12))
      g:save(path)
      assert_close(expected, gt.load(path, { device = "cpu" }):evaluate(data).loss)
      local view = g:view { outputs = g:outputs():reshape { 3, 4 } }
      g:output(g:inputs()[1])
      assert_close(expected, view:evaluate(data, loss).loss)
    end)
  end
end)

describe("cross entropy by step", function()
  local PADDED = gt.loss.cross_entropy { ignore = 0 }
  -- The predictions are 1 1 2, 2 1 1 and 1 1 1, each with the probability 3 / 4.
  local X = gt.tensor { { 1, 0, 1, 0, 0, 1 }, { 0, 1, 1, 0, 1, 0 }, { 1, 0, 1, 0, 1, 0 } } * math.log(3)
  local Y, RIGHT, WRONG = { { 1, 2, 2 }, { 1, 0, 0 }, { 0, 0, 0 } }, math.log(4 / 3), math.log(4)

  it("scores each label that counts", function()
    local g = model { 3, 2 }
    assert_close({ loss = (RIGHT + WRONG) / 2, accuracy = 1 / 2, f1 = 1 / 2 },
      g:evaluate({ x = X, y = Y }, PADDED, { metrics = { "f1" } }))
    assert_close({ loss = (2 * RIGHT + 4 * WRONG) / 6, accuracy = 1 / 3 },
      g:evaluate({ x = X, y = Y, weights = { 1, 3, 5 } }, PADDED))
    assert_close(7 / 9, g:evaluate({ x = X, y = gt.ones { 3, 3 } }, "cross_entropy").accuracy)
  end)

  it("gives each label the same weight in any batch, even one of padding alone", function()
    local data = { x = X, y = Y }
    local record = model { 3, 2 }:fit(data,
      { loss = PADDED, batch_size = 1, optimizer = gt.optim.sgd { lr = 1e-9 }, validation = data, progress = false })[1]
    assert_close({ (RIGHT + WRONG) / 2, 1 / 2 }, { record.loss, record.val_accuracy })
  end)

  it("ignores a row of flat outputs, whatever they hold", function()
    local data = { x = { { math.log(3), 0 }, { 0, -math.huge } }, y = { 1, 0 } }
    assert_close({ loss = RIGHT, accuracy = 1 }, model { 2 }:evaluate(data, PADDED))
  end)

  it("takes the logits of each step's softmax, and gives a node for lists", function()
    local g = gt.graph { device = "cpu" }
    local x = g:input { 3, 2 }
    assert_close((RIGHT + WRONG) / 2, g:output(gt.map(gt.Softmax(), x)):evaluate({ x = X, y = Y }, PADDED).loss)
    assert_close({ { (RIGHT + WRONG) / 2 } }, g:output(PADDED({ 1, 2, 0 }, x)):predict(X:rows(1, 1)))
  end)

  it("refuses targets and options that do not fit", function()
    local g = model { 3, 2 }
    assert_raises("the outputs are 3 x 2, so cross_entropy expects 3 labels a row",
      function() g:backward(X, { 1, 1, 1 }, "cross_entropy") end)
    assert_raises("row 2 has the label 0; labels are whole numbers from 1 to 2",
      function() g:backward(X, Y, "cross_entropy") end)
    assert_raises("no label counts", function() g:backward(X, gt.zeros { 3, 3 }, PADDED) end)
    assert_raises("no label counts", function() PADDED({ 0 }, { { 1, 2 } }) end)
    assert_raises("with ignore cross_entropy expects one of labels", function() PADDED({ { 1, 0 } }, { { 1, 2 } }) end)
    assert_raises("at least 2 classes a step", function() model { 6, 1 }:backward(X, { 1, 1, 1 }, "cross_entropy") end)
    assert_raises("label_smoothing must be at most 1", function() gt.loss.cross_entropy { label_smoothing = 2 } end)
    assert_raises("ignore must be a whole number", function() gt.loss.cross_entropy { ignore = 0.5 } end)
  end)
end)

describe("pos_weight", function()
  it("may be one number for all outputs, and otherwise has one for each", function()
    assert_close((3 + 1) * math.log(2) / 2, gt.loss.bce_with_logits { pos_weight = 3 }({ { 1, 0 } }, { { 0, 0 } }))
    assert_raises("pos_weight has 3 values, but there are 2 outputs",
      function() gt.loss.bce_with_logits { pos_weight = { 1, 2, 3 } }({ { 1, 0 } }, { { 0, 0 } }) end)
  end)
end)

describe("a custom loss on a sequence", function()
  local x = { { 1, 2, 3, 4, 5, 6 } }

  it("gets the outputs' shape, also when only that changes", function()
    local g = gt.graph { device = "cpu" }
    local inputs = g:input(6)
    local function last_step(y, p) return gt.sum((p - y):at(-1)) end
    local kept, data = gt.loss.custom(last_step), { x = x, y = gt.ones { 1, 6 } }
    for _ = 1, 4 do
      for steps, expected in pairs { [2] = 3 + 4 + 5, [3] = 4 + 5, [6] = 5 } do
        g:output(inputs:reshape { steps, -1 })
        assert_close(expected, g:evaluate(data, kept).loss)
        assert_close(expected, g:evaluate(data, gt.loss.custom(last_step)).loss)
      end
    end
    assert_close(4 + 5, g:view { outputs = inputs:reshape { 3, 2 } }:evaluate(data, kept).loss)
  end)

  it("gets a shape of three dimensions, also in a view, a clone, a file and gt.compute_loss", function()
    local g, path = gt.graph { device = "cpu" }, support.temporary_file "image.gtrain"
    local inputs, data = g:input(6), { x = x, y = gt.ones { 1, 6 } }
    local loss = gt.loss.custom(function(y, p) return (p - y):at(1):at(-1):sum() end)
    assert_close(3 + 4 + 5, g:output(inputs:reshape { 1, 2, 3 }):evaluate(data, loss).loss)
    assert_close(4 + 5, g:output(inputs:reshape { 1, 3, 2 }):evaluate(data, loss).loss)
    g:save(path)
    assert_close({ 9, 9 }, { gt.load(path):evaluate(data, loss).loss, g:clone():evaluate(data, loss).loss })
    assert_close(0 + 1 + 2, g:view { outputs = inputs:reshape { 2, 1, 3 } }:evaluate(data, loss).loss)
    assert_close(2, loss(gt.ones { 1, 2, 3, 1 }, gt.tensor(x):reshape { 1, 2, 3, 1 }))
  end)

  it("gets a flat list for an image that has gained items", function()
    local g = gt.graph { device = "cpu" }
    local image = g:input { 1, 2, 3 }
    image[7] = image[1]
    local loss = gt.loss.custom(function(_, p) return p:at(-1) end)
    assert_close(1, g:output(image):evaluate({ x = x, y = { 0 } }, loss).loss)
  end)

  it("can hand them to cross_entropy", function()
    local loss = gt.loss.custom(function(y, p) return gt.compute_loss(y, p, "cross_entropy") end)
    assert_close(math.log(1 + math.exp(1)), model { 3, 2 }:evaluate({ x = x, y = { { 1, 1, 1 } } }, loss).loss)
  end)
end)
