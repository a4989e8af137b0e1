-- Rounds of SET and RigL that a GPU runs by itself, while the graph stays behind.
local core = require "gtrain.core"
local gt = require "gtrain"
local support = require "spec.support"

-- A small eps would give all new weights one size, and leave their order to rounding.
local function adam() return gt.optim.adam { lr = 0.01, eps = 0.01, weight_decay = 0.1 } end
local function sgd() return gt.optim.sgd { momentum = 0.9, weight_decay = 0.1 } end

-- Its layers are full enough to be matrices. Few edges reach the two outputs, so units die and come back.
local function small_model(device, seed)
  gt.seed(seed)
  local function layer(units, density) return gt.SparseMat { units = units, density = density, activation = "tanh" } end
  local g = gt.sequential {
    input_dim = 50, device = device, layer(150, 0.3), layer(6, 0.3), layer(8, 0.5), layer(2, 0.5),
  }
  return g, { x = gt.randn { 20, 50 }, y = gt.randn { 20, 2 } }
end

local function fit(g, data, method, options)
  options.loss, options.progress = options.loss or "mse", false
  options.batch_size, options.epochs = options.batch_size or 8, options.epochs or 3
  options.rewire = options.rewire or { method = method, every = 1, stop = 1, fraction = 0.5 }
  return g:fit(data, options)
end

local function contents(g)
  local edges, values = {}, {}
  for i, layer in ipairs(g:layers()) do
    edges[i] = layer:edges():totable()
    values[i] = { layer:get("weights", { sparse = true }):totable(), layer:get("bias"):totable() }
  end
  return edges, values
end

local function plan_afresh(_, g) g:compact() end

-- Fails if a call of fit's own has had the graph catch up since the last round.
local function expect_behind(step, g) assert(step == 1 or core.is_behind(g), step) end

support.each_device(function(device)
  if device == "cpu" then return end

  for _, method in ipairs { "set", "rigl" } do
    it(method .. " moves the CPU's edges, and gives the bits of programs that are planned afresh", function()
      for seed, optimizer in ipairs { adam, sgd } do
        local results = {}
        for i, run in ipairs { { device, expect_behind }, { device, plan_afresh }, { "cpu" } } do
          local g <close>, data = small_model(run[1], seed)
          fit(g, data, method, { optimizer = optimizer(), on_step = run[2] })
          results[i] = { contents(g) }
        end
        assert.same(results[2], results[1])
        assert.same(results[3][1], results[1][1])
        support.assert_close(results[3][2], results[1][2], { atol = 1e-4 })
      end
    end)
  end

  it("the bits do not depend on when the graph is looked at, with groups or with a custom loss", function()
    local loss = gt.loss.custom(function(y, p) return gt.sum((p - y):abs()) end)
    local cases = {
      function() return { optimizer = adam(), loss = loss } end,
      function(g) return { optimizer = gt.optim.adam { groups = { { params = { g:layer(1) }, lr = 0.03 } } } } end,
    }
    for _, case in ipairs(cases) do
      local results = {}
      for i, every in ipairs { 1, 4, 100 } do
        local g <close>, data = small_model(device, 3)
        local options = case(g)
        options.every, options.on_step = every, function() g:layer(1):edges() end
        fit(g, data, "set", options)
        results[i] = { contents(g) }
      end
      assert.same({ results[1], results[1] }, { results[2], results[3] })
    end
  end)

  it("SET grows into units that lead nowhere once the others are full, as on the CPU", function()
    local results = {}
    for i, own in ipairs { device, "cpu" } do
      gt.seed(8)
      local g <close>, layer = gt.graph { device = own }, gt.SparseMat { units = 12, density = 0.5 }
      g:output { layer(g:input(10))[5] }
      fit(g, { x = gt.randn { 20, 10 }, y = gt.randn(20) }, "set", { optimizer = adam() })
      results[i] = { contents(g) }
    end
    support.assert_close(results[2], results[1], { atol = 1e-4 })
  end)

  it("a handle ends with its weight's first move, and another optimizer's state of that weight too", function()
    local g <close>, data = small_model(device, 4)
    local layer, handles, momentum = g:layer(4), {}, gt.optim.sgd { lr = 0.1, momentum = 0.9 }
    g:step(data.x, data.y, { loss = "mse", optimizer = momentum })
    for k, edge in ipairs(layer:edges():totable()) do handles[k] = layer:node("weights", edge[1], edge[2]) end
    fit(g, data, "set", { optimizer = gt.optim.sgd { lr = 0 } })
    assert.is_true(core.is_behind(g))
    local alive = 0
    for _, handle in ipairs(handles) do alive = alive + (tostring(handle):find "removed" and 0 or 1) end
    local before = layer:get("weights", { sparse = true })
    assert.same({ #before - before:eq(0):sum(), true }, { alive, alive < #before })
    g:step(data.x, g:predict(data.x), { loss = "mse", optimizer = momentum })
    assert.same(before:eq(0):totable(), layer:get("weights", { sparse = true }):abs():lt(1e-6):totable())
  end)

  it("a step that diverges after some rounds is taken back as on the CPU", function()
    local results = {}
    for i, own in ipairs { device, "cpu" } do
      local g <close>, data = small_model(own, 5)
      local optimizer = adam()
      support.assert_raises("not finite", function()
        fit(g, data, "set", { optimizer = optimizer, on_step = function(step)
          if step == 4 then optimizer.lr = 1e300 end
        end })
      end)
      optimizer.lr = 0.01
      g:step(data.x, data.y, { loss = "mse", optimizer = optimizer })
      results[i] = { contents(g) }
    end
    support.assert_close(results[2], results[1], { atol = 1e-4 })
  end)

  if not device:find "^cuda" then return end

  -- Whole numbers make the gradients exact, and many of them equal.
  it("RigL picks the CPU's edges from several blocks of gradients", function()
    local results = {}
    for i, own in ipairs { device, "cpu" } do
      gt.seed(6)
      local layer = gt.SparseMat { units = 4100, fan_in = 2, bias = false }
      local g <close> = gt.sequential { input_dim = 4200, device = own, layer }
      layer:set("weights", gt.zeros(8200), { sparse = true })
      fit(g, { x = gt.randint(0, 300, { 2, 4200 }), y = gt.randint(-1, 1, { 2, 4100 }) }, "rigl", {
        batch_size = 1, epochs = 1, optimizer = gt.optim.sgd { lr = 0 },
        loss = gt.loss.custom(function(y, p) return gt.sum(p * y) end),
      })
      results[i] = layer:edges():totable()
    end
    assert.same(results[2], results[1])
  end)

  -- The first layer takes several passes. One large input and one large error draw RigL's edges into long rows.
  local function large_model()
    gt.seed(7)
    local g = gt.sequential {
      input_dim = 7000, device = device,
      gt.SparseMat { units = 1100, fan_in = 45, activation = "tanh" }, gt.SparseMat { units = 700, fan_in = 70 },
    }
    local x_scale, y_scale = gt.ones { 1, 7000 }, gt.ones { 1, 700 }
    x_scale:set(1, 6999, 30)
    y_scale:set(1, 9, 30)
    local function rows(scale) return gt.randn { 270, scale:shape()[2] } * scale:expand { 270, scale:shape()[2] } end
    return g, { x = rows(x_scale), y = rows(y_scale) }
  end

  for _, method in ipairs { "set", "rigl" } do
    it(method .. " on large sparse sums gives the bits of a fresh plan, and the CPU's steps", function()
      local results, copy, data = {}, nil, nil
      for i, on_step in ipairs { expect_behind, plan_afresh } do
        local g <close>, own_data = large_model()
        data = own_data
        fit(g, data, nil, {
          batch_size = 132, epochs = 2, shuffle = false, optimizer = gt.optim.sgd { lr = 0.1 },
          rewire = { method = method, every = 1, stop = 0.6, fraction = 0.5 },
          on_step = function(step)
            on_step(step, g)
            if i == 2 and step == 3 then copy = g:clone { device = "cpu" } end
          end,
        })
        results[i] = { contents(g) }
        assert.equal(method == "rigl", g:layer(2):mask("weights"):columns(9, 9):sum() > 512)
      end
      assert.same(results[2], results[1])
      copy:fit(data, {
        loss = "mse", batch_size = 132, shuffle = false, optimizer = gt.optim.sgd { lr = 0.1 }, progress = false,
      })
      support.assert_close({ contents(copy) }, results[1], { atol = 2e-6 })
      copy:close()
    end)
  end
end)
