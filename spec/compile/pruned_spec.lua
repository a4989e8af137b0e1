-- A pruned layer runs as the matrix that it was, with zeros. Nothing of those may show in a result.
local engines = require "spec.support.engines"
local gt = require "gtrain"
local pruning = require "spec.support.pruning"
local random = require "spec.support.random_graphs"
local support = require "spec.support"

local REFERENCE = { engine = "reference", device = "cpu" }

local function stack(widths, settings)
  local layers = { input_dim = widths[1], device = "cpu" }
  for i = 2, #widths do
    local layer = { units = widths[i], initializer = "xavier", activation = i < #widths and "sigmoid" or nil }
    for key, value in pairs(settings or {}) do layer[key] = value end
    layers[i - 1] = gt.DenseMat(layer)
  end
  local g = gt.sequential(layers)
  for _, layer in ipairs(g:layers()) do
    if layer:names()[2] then layer:set("bias", gt.randn(layer:get "bias":shape())) end
  end
  return g
end

local cut = pruning.cut

local function ragged(widths, rows, fraction, settings)
  gt.seed(rows)
  local x, y = gt.randn { rows, widths[1] }, gt.rand { rows, widths[#widths] }
  return pruning.fray({ graph = stack(widths, settings), x = x, y = y }, fraction)
end

local OPTIMIZERS = {
  sgd = function() return gt.optim.sgd { lr = 0.2, momentum = 0.5, weight_decay = 0.1 } end,
  clipped = function() return gt.optim.sgd { lr = 0.5, momentum = 0.9, nesterov = true, clip_norm = 0.05 } end,
  adamw = function() return gt.optim.adamw { lr = 0.01, eps = 1e-3, weight_decay = 0.5 } end,
  rmsprop = function() return gt.optim.rmsprop { lr = 0.003, eps = 1e-2 } end,
}

local function values(g) return g:matrices().param_values:totable() end

local function fit(g, case, optimizer, batch_size)
  local losses, loss = {}, case.loss or "mse"
  g:fit(case, {
    loss = loss, epochs = 2, batch_size = batch_size, optimizer = optimizer, progress = false,
    -- Not as validation data, which may not have the NaNs of the unread columns.
    on_epoch = function(record) table.move({ record.loss, g:evaluate(case, loss).loss }, 1, 2, #losses + 1, losses) end,
  })
  return losses
end

local function trained(case, options, optimizer, batch_size)
  local g <close> = case.graph:clone(options)
  gt.seed(3)
  local losses = fit(g, case, optimizer(), batch_size)
  return { losses = losses, outputs = g:predict(case.x):totable(), values = values(g) }
end

local function assert_alike(expected, actual, slack)
  for part, value in pairs(expected) do engines.assert_rounded(part, value, actual[part], slack) end
end

local function kinds(g)
  local names = {}
  for i, step in ipairs(g:plan()) do names[i] = (step.uniform and "uniform " or "") .. step.kind end
  return table.concat(names, ", ")
end

describe("a pruned model", function()
  support.each_device(function(device)
    it("has the steps of the whole one, whatever units and inputs it has lost", function()
      local g <close> = ragged({ 40, 30, 20, 5 }, 1, 0.5).graph:clone { device = device }
      assert.equal("dense, map, dense, map, dense", kinds(g))
      g:compact()
      assert.equal("dense, map, dense, map, dense", kinds(g))
    end)

    -- The CPU ignores the schedule, but writes the kernels of one for CI to compile.
    for _, schedule in ipairs(device:find "^cuda" and { "steps", "tile", "resident" } or { "tile" }) do
      local options = { device = device, schedule = schedule }
      local function assert_trains_alike(case, optimizer, batch_size)
        local actual = trained(case, options, optimizer, batch_size)
        assert_alike(trained(case, REFERENCE, optimizer, batch_size), actual)
        assert.same(actual, trained(case, options, optimizer, batch_size))
      end

      describe("under " .. schedule, function()
        for _, name in ipairs { "sgd", "clipped", "adamw", "rmsprop" } do
          it("trains as the reference does with " .. name, function()
            assert_trains_alike(ragged({ 21, 34, 19, 3 }, 37, 0.4), OPTIMIZERS[name], 16)
          end)
        end

        for _, fraction in ipairs { 0.8, 0.97 } do
          it(("trains with %g of its weights gone, and no biases"):format(fraction), function()
            assert_trains_alike(ragged({ 21, 34, 19, 3 }, 37, fraction, { bias = false }), OPTIMIZERS.sgd, 16)
          end)
        end

        it("trains wide layers of odd sizes after compact", function()
          local case = ragged({ 900, 102, 71, 4 }, 40, 0.6)
          case.graph:compact()
          assert_trains_alike(case, OPTIMIZERS.adamw, 20)
        end)

        it("trains through its own derivatives", function()
          gt.seed(8)
          local g = stack { 2, 12, 10, 1 }
          local x, u = g:inputs(), g:outputs()[1]
          local at_zero = { g:const(0.5), g:const(0) }
          for _, layer in ipairs(g:layers()) do at_zero = layer(at_zero) end
          local slopes = gt.grad(u, x)
          g:output { gt.grad(slopes[1], x[1]) + slopes[2], u + at_zero[1] }
          g:prune { fraction = 0.2 }
          cut(g, 1, nil, 4)
          cut(g, 2, 7)
          cut(g, 2, nil, 5)
          cut(g, 3, 3)
          assert_trains_alike({ graph = g, x = gt.randn { 20, 2 }, y = gt.rand { 20, 2 } }, OPTIMIZERS.sgd, 8)
        end)

        it("trains a decoder that is tied to its encoder", function()
          gt.seed(9)
          local g = stack { 22, 18, 22 }
          g:tie(random.list(22 * 18, function(n)
            local i, j = (n - 1) // 18 + 1, (n - 1) % 18 + 1
            return { g:layer(1):node("weights", i, j), g:layer(2):node("weights", j, i) }
          end))
          g:prune { fraction = 0.4 }
          cut(g, 1, 5)
          cut(g, 1, nil, 3)
          assert_trains_alike({ graph = g, x = gt.randn { 20, 22 }, y = gt.rand { 20, 22 } }, OPTIMIZERS.adamw, 8)
        end)

        it("trains a recurrence whose calls each lack other units", function()
          for _, fraction in ipairs { 0.4, 0.85 } do
            local case = { graph = pruning.recurrence(fraction), x = gt.randn { 20, 24 }, y = gt.rand { 20, 1 } }
            assert_trains_alike(case, OPTIMIZERS.sgd, 8)
          end
        end)

        it("stops compiling when it is pruned again and again, and still gives the bits of a fresh copy", function()
          gt.seed(2)
          local widths = schedule == "resident" and { 30, 60, 45, 10 } or { 30, 150, 90, 10 }
          local g <close> = stack(widths):clone(options)
          local case = { x = gt.randn { 48, 30 }, y = gt.rand(48):map(function(v) return v * 10 // 1 + 1 end) }
          case.loss = "cross_entropy"
          local function train(model)
            gt.seed(3)
            return { fit(model, case, gt.optim.adam { lr = 0.01 }, 24), values(model) }
          end
          local built = {}
          for round = 1, 4 do
            g:prune { fraction = 0.1 }
            cut(g, 2, round)
            cut(g, 3, round)
            local before = gt.device_info(device).kernels_built
            local fresh <close> = g:clone()
            local actual = train(g)
            built[round] = gt.device_info(device).kernels_built - before
            if round == 2 then assert.same(train(fresh), actual) end
          end
          assert.same({ 0, 0 }, { built[3], built[4] })
        end)

        it("leaves frozen weights and pruned biases alone", function()
          local case = ragged({ 21, 34, 19, 3 }, 37, 0.4)
          local g = case.graph
          g:prune { g:layer(1):node("bias", 5), g:layer(1):node("bias", 2) }
          g:freeze(g:layer(2))
          g:freeze { table.unpack(random.shuffled(g:params()), 1, 50) }
          assert_trains_alike(case, OPTIMIZERS.adamw, 16)
        end)

        it("adds up the gradients of weights that the loss reads too, or that are tied", function()
          local case = ragged({ 21, 34, 19, 3 }, 37, 0.4)
          local params = case.graph:params()
          case.graph:tie(params[1], params[20])
          case.loss = gt.loss.custom(function(y_true, y_pred)
            local weights = y_pred[1]:graph():params()
            return gt.loss.mse()(y_true, y_pred) + 0.01 * gt.dot(weights, weights)
          end)
          assert_trains_alike(case, OPTIMIZERS.sgd, 16)
        end)
      end)
    end

    it("keeps a convolution in one product when a filter has one weight left, at its edge, or none", function()
      gt.seed(4)
      local g = gt.sequential {
        input_shape = { 2, 6, 6 }, device = "cpu",
        gt.Conv2d { filters = 5, size = 3, padding = 1, activation = "tanh" },
        gt.Conv2d { filters = 4, size = 3, padding = 1 },
      }
      g:layer(1):set("bias", gt.randn(5))
      local doomed = {}
      for k = 0, 2 * 18 - 2 do
        doomed[k + 1] = g:layer(1):node("weights", 2 + k // 18, k // 9 % 2 + 1, k // 3 % 3 + 1, k % 3 + 1)
      end
      g:prune(doomed)
      g:prune { fraction = 0.4, layers = { 2 } }
      assert.equal("dense, map, dense", kinds(g:clone { device = device }))
      local case = { graph = g, x = gt.randn { 9, 72 }, y = gt.rand { 9, 144 } }
      assert_alike(trained(case, REFERENCE, OPTIMIZERS.sgd, 5), trained(case, { device = device }, OPTIMIZERS.sgd, 5))
    end)

    it("keeps its moments through edits, compact, new parameters and another batch size", function()
      local case = ragged({ 21, 34, 19, 3 }, 300, 0.3)
      local function history(options)
        local g <close> = case.graph:clone(options)
        local optimizer, losses = OPTIMIZERS.adamw(), {}
        for i, edit in ipairs {
          function() end,
          function() g:prune { table.unpack(random.shuffled(g:params()), 1, 200) } end,
          function() g:param(1) end,
          function() g:layer(2):grow(40) end,
          function() g:compact() end,
          function() g:freeze(g:layer(1)) end,
          function() g:unfreeze(g:layer(1)) end,
        } do
          gt.seed(i)
          edit()
          losses[i] = fit(g, case, optimizer, i % 3 == 0 and 300 or 100)
        end
        return { losses = losses, values = values(g) }
      end
      assert_alike(history(REFERENCE), history { device = device }, 3)
    end)

    it("resumes from a checkpoint to the same bits", function()
      local case = ragged({ 21, 34, 19, 3 }, 37, 0.4)
      local function run(path, last_epoch)
        local g <close> = case.graph:clone { device = device }
        gt.seed(1)
        g:fit(case, {
          loss = "mse", epochs = 4, batch_size = 16, checkpoint = path, resume = path and true, progress = false,
          on_epoch = function(record) return record.epoch ~= last_epoch end,
        })
        return values(g)
      end
      local path = support.temporary_file "run.gtrain"
      run(path, 2)
      assert.same(run(), run(path))
    end)

    it("goes back to the start of an epoch that diverges, moments included", function()
      local case = ragged({ 21, 34, 19, 3 }, 37, 0.4)
      local broken = { x = case.x, y = case.y:clone() }
      broken.y:set(37, 1, 0 / 0)
      local function run(diverges)
        local g <close> = case.graph:clone { device = device }
        local options = { loss = "mse", batch_size = 8, shuffle = false, progress = false }
        options.optimizer = gt.optim.adam {}
        g:fit(case, options)
        if diverges then support.assert_raises("row 37, column 1 of y", function() g:fit(broken, options) end) end
        g:fit(case, options)
        return values(g)
      end
      assert.same(run(false), run(true))
    end)

    it("sees a new value of a weight, and of the 0 that stands for a unit's inputs", function()
      local layer = gt.DenseMat { units = 2, initializer = function(i, j) return 10 * i + j end }
      local g <close> = gt.sequential { input_dim = 3, device = device, layer }
      layer:set("bias", { 1, 2 })
      cut(g, 1, nil, 2)
      assert.same({ 11 + 21 + 31 + 1, 2 }, g:predict { 1, 1, 1 }:totable())
      layer:node("weights", 2, 1):set(0)
      assert.same({ 11 + 31 + 1, 2 }, g:predict { 1, 1, 1 }:totable())
      layer:unit(2):operands()[2]:set(5)
      assert.same({ 11 + 31 + 1, 7 }, g:predict { 1, 1, 1 }:totable())
    end)

    it("sees a new value of a recurrence's initial zeros", function()
      local g <close> = gt.graph { device = device }
      local x, start, u, w = g:input(2), g:const(0), g:param(2), g:param(3)
      g:output { u * x[2] + w * (u * x[1] + w * start) }
      assert.equal(2 * 10 + 3 * 2, g:predict { 1, 10 }[1])
      start:set(5)
      assert.equal(2 * 10 + 3 * (2 + 3 * 5), g:predict { 1, 10 }[1])
    end)

    -- Each use has a chance of being turned, of lacking lines, and of a hole where another has a weight.
    it("trains one table of weights that is read in rectangles of all kinds", function()
      for seed = 1, 25 do
        math.randomseed(seed)
        gt.seed(seed)
        local g, size = gt.graph { device = "cpu" }, math.random(4, 10)
        local weights = random.list(size * size, function() return g:param(math.random() - 0.5) end)
        local biases, nodes = random.list(size, function() return g:param(math.random()) end), g:input(size)
        for _ = 1, 4 do
          local turned, hole = math.random(3) == 1, math.random(3 * size * size)
          local is_read, sums = random.list(size, function() return math.random(4) > 1 end), {}
          for m = 1, size do
            sums[m] = turned and 0 or biases[m]
            for k = 1, size do
              local cell = turned and (k - 1) * size + m or (m - 1) * size + k
              if (is_read[k] or k == 1) and cell ~= hole then sums[m] = sums[m] + weights[cell] * nodes[k] end
            end
          end
          nodes = random.list(size, function(m) return (sums[m] + g:const(0)):tanh() end)
        end
        local case = { graph = g:output(nodes), x = gt.randn { 4, size }, y = gt.rand { 4, size } }
        assert_alike(trained(case, REFERENCE, OPTIMIZERS.sgd, 4), trained(case, { device = device }, OPTIMIZERS.sgd, 4))
      end
    end)

    it("keeps a product dense when pruning leaves its weights as a parameter plus 0", function()
      local g <close> = gt.graph { device = device }
      local x, changes = g:input(8), {}
      g:output(random.list(8, function()
        return gt.dot(x, random.list(8, function()
          changes[#changes + 1] = g:param(1)
          return g:param(2) + changes[#changes]
        end))
      end))
      g:prune(changes)
      assert.equal("uniform map, dense", kinds(g))
      assert.same(gt.ones(8):map(function() return 16 end):totable(), g:predict(gt.ones(8)):totable())
    end)

    -- Each head has its units and its inputs' numbers. Only the last head reads the last input.
    for _, heads in ipairs {
      { name = "of unlike sizes", { 30, 1, 30 }, { 1, 31, 32 } },
      { name = "with few inputs", { 32, 1, 3 }, { 32, 4, 6 } },
      { name = "of one unit", { 1, 1, 3 }, { 1, 4, 5 } },
      { name = "that share an input", { 8, 1, 2, also = 5 }, { 8, 3, 4, also = 5 }, { 8, 5, 7 } },
      { name = "of one own input", { 8, 1, 1, also = 3 }, { 8, 2, 3 }, { 8, 3, 3 }, { 8, 3, 4 } },
      { name = "that are pruned", fraction = 0.3, { 12, 1, 12 }, { 12, 13, 24 } },
    } do
      it("keeps a NaN in one head out of another, with heads " .. heads.name, function()
        gt.seed(5)
        local g <close> = gt.graph { device = device }
        local inputs, outputs = g:input(heads[#heads][3]), {}
        for _, head in ipairs(heads) do
          local sources = { table.unpack(inputs, head[2], head[3]) }
          sources[#sources + 1] = inputs[head.also]
          table.move(gt.DenseMat { units = head[1] }(sources), 1, head[1], #outputs + 1, outputs)
        end
        g:output(outputs)
        if heads.fraction then g:prune { fraction = heads.fraction } end
        local x = gt.ones(#inputs)
        x[#inputs] = 0 / 0
        support.assert_close(g:layer(1):get "weights":columns(1, 1):sum(), g:predict(x)[1])
      end)
    end

    for name, activation in pairs {
      root = function(z) return z:sqrt() end,
      power = function(z) return z ^ 0.3 end,
    } do
      it("trains the layers below a unit without inputs, where a " .. name .. " has no finite slope", function()
        gt.seed(1)
        local g = gt.sequential {
          input_dim = 4, device = "cpu",
          gt.DenseMat { units = 8, activation = "sigmoid" },
          gt.DenseMat { units = 6, bias = false, initializer = function(i) return i end, activation = activation },
          gt.DenseMat { units = 1, initializer = function() return 0.01 end },
        }
        cut(g, 2, nil, 3)
        local case = { graph = g, x = gt.randn { 8, 4 }, y = gt.rand(8) }
        local optimizer = OPTIMIZERS.adamw
        assert_alike(trained(case, REFERENCE, optimizer, 4), trained(case, { device = device }, optimizer, 4))
      end)
    end
  end)
end)
