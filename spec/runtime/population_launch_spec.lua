-- Whatever a population's members are made of, each ends where the reference engine takes it alone. On CUDA they share
-- a launch whose kernel is not that of a single fit.
local engines = require "spec.support.engines"
local gt = require "gtrain"
local networks = require "spec.support.random_networks"
local random = require "spec.support.random_graphs"
local support = require "spec.support"

local REFERENCE = { engine = "reference", device = "cpu" }

local function values(g) return g:get_params():totable() end

local function losses(history)
  local list = {}
  for i, record in ipairs(history) do list[i] = record.loss end
  return list
end

-- `options_for` gives the options of a graph's fit, of which only the optimizer may depend on the graph.
local function assert_as_alone(device, cases, options_for, engine)
  local members = {}
  for i, case in ipairs(cases) do
    local g = case.graph:clone { device = device, engine = engine }
    local data = { x = case.x, y = case.y, weights = case.weights, loss = case.loss }
    local is_term = case.loss and case.loss ~= "mse"
    members[i] = { g, data = is_term and { data } or data, optimizer = options_for(g).optimizer }
  end
  local function run(call, ...)
    gt.seed(3)
    return call(...)
  end
  local histories = run(gt.fit_all, members, nil, options_for(members[1][1]))
  local scores = run(gt.evaluate_all, members, nil, "mse")
  for i, case in ipairs(cases) do
    local g <close>, what = case.graph:clone(REFERENCE), ("member %d: "):format(i)
    local history = run(g.fit, g, members[i].data, options_for(g))
    engines.assert_rounded(what .. "losses", losses(history), losses(histories[i]), case.slack)
    engines.assert_rounded(what .. "parameters", values(g), values(members[i][1]), case.slack)
    engines.assert_rounded(what .. "score", run(g.evaluate, g, members[i].data, "mse").loss, scores[i].loss, case.slack)
  end
end

local function with(optimizer, batch_size, epochs)
  return { loss = "mse", progress = false, optimizer = optimizer, batch_size = batch_size, epochs = epochs or 2 }
end

local function with_momentum() return with(gt.optim.sgd { lr = 0.02, momentum = 0.5, weight_decay = 0.1 }, 20) end

local function mlp(inputs, rows, ...)
  local layers = { input_dim = inputs, device = "cpu" }
  for i, units in ipairs { ... } do layers[i] = gt.DenseMat { units = units, activation = "tanh" } end
  local g = gt.sequential(layers)
  return { graph = g, x = gt.randn { rows, inputs }, y = gt.randn { rows, #g:outputs() } }
end

local function count_kernels(device) return gt.device_info(device).kernels_built end

support.each_device(function(device)
  if device:find "^opencl" then return end -- where a member is a single fit

  for _, engine in ipairs(engines.ON_DEVICE) do
    it("trains random formulas together on the engine " .. engine, function()
      assert_as_alone(device, random.list(12 * random.ROUNDS, random.tangle), with_momentum, engine)
    end)
  end

  it("trains networks with every kind of block together", function()
    local cases = {}
    for seed = 1, #networks.BLOCKS * random.ROUNDS do
      cases[seed] = networks.make(seed, { block = networks.BLOCKS[seed % #networks.BLOCKS + 1] })
    end
    assert_as_alone(device, cases, with_momentum)
  end)

  it("trains wide layers whose activations are formulas, or read their neighbours", function()
    local function shifted(z)
      local h, next_ones = z:sin() * z, {}
      for i = 1, #h do next_ones[i] = h[i % #h + 1] end
      return (h * gt.list(next_ones)):tanh()
    end
    local cases = {}
    for i, after in ipairs { gt.Activation "gelu", gt.Activation "silu", shifted } do
      local g = gt.graph { device = "cpu" }
      g:output(gt.DenseMat { units = 2 }(after(gt.DenseMat { units = 150 }(g:input(9)))))
      cases[i] = { graph = g, x = gt.randn { 50, 9 }, y = gt.randn { 50, 2 } }
    end
    assert_as_alone(device, cases, with_momentum)
  end)

  it("takes batches of several tiles, and a member that is too large for one", function()
    gt.seed(1)
    local cases = { mlp(5, 700, 7, 2), mlp(30, 310, 64, 64, 1), mlp(2, 301, 1), mlp(200, 4, 160, 1), mlp(3, 300, 5, 1) }
    cases[5].weights = gt.rand(300):gt(0.3)
    assert_as_alone(device, cases, function() return with(gt.optim.sgd { lr = 0.1, clip_norm = 0.2 }, 300) end)
  end)

  it("follows each optimizer's rule, groups and schedule over many epochs", function()
    gt.seed(1)
    local cases = { mlp(4, 10, 8, 1), mlp(3, 10, 4, 4, 2) }
    cases[2].graph:freeze(cases[2].graph:layer(2))
    for _, make in ipairs {
      function() return gt.optim.adamw { lr = 0.01, schedule = "cosine", warmup = 4 } end,
      function() return gt.optim.rmsprop { schedule = function(step) return 1 / (1 + step) end } end,
      function(g) return gt.optim.adam { groups = { { params = g:layer(1), lr = 0.02, min = -0.3, max = 0.3 } } } end,
    } do
      assert_as_alone(device, cases, function(g) return with(make(g), 4, 6) end)
    end
  end)

  it("hands a member and its optimizer over between fit_all and fit", function()
    gt.seed(1)
    local case = mlp(4, 10, 8, 1)
    local g, alone, data = case.graph:clone { device = device }, case.graph:clone(REFERENCE), { x = case.x, y = case.y }
    local own, others = with(gt.optim.adam { lr = 0.01 }, 10), with(gt.optim.adam { lr = 0.01 }, 10)
    local on_device = { x = case.x:to(device), y = case.y:to(device) }
    for _ = 1, 2 do
      gt.fit_all({ { g, optimizer = own.optimizer } }, on_device, own)
      g:fit(data, own)
    end
    for _ = 1, 4 do alone:fit(data, others) end
    engines.assert_rounded("outputs", alone:predict(case.x):totable(), gt.predict_all({ g }, on_device.x)[1]:totable())
  end)

  it("compiles nothing for new formulas", function()
    local function generation(first)
      local members = random.list(4, function(i)
        local case = random.tangle(first + i)
        local y = gt.zeros { #case.x, #case.graph:outputs() }
        return { case.graph:clone { device = device }, data = { x = case.x, y = y } }
      end)
      gt.fit_all(members, nil, with(nil, 8))
      gt.evaluate_all(members)
      gt.predict_all(members)
    end
    generation(100)
    local before = count_kernels(device)
    generation(200)
    assert.equal(before, count_kernels(device))
  end)
end)
