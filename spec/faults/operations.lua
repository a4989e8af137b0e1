-- What the sweep does to a small trained model. `run(s)` gives a result that must not depend on a failure that it
-- survived. One with `on_device` allocates there, and one with `only_lua` nowhere but in Lua.
-- `keeps_epoch` says that a failure may come after the epoch is done.
local gt = require "gtrain"
local random_repeats = require "spec.support.random_repeats"

local X, Y = { { 0.5, -1, 2 }, { 1, 0.25, -0.75 }, { 0, 1, 1 } }, { 1, 2, 2 }
-- Batches of 2 give a call in which a short batch follows a full one.
local DATA = { x = { X[1], X[2], X[3], { 2, 0, -1 }, { -1, 0.5, 0 } }, y = { 1, 2, 2, 1, 1 } }

local operations = {}

local function network()
  return gt.sequential {
    input_dim = 3, gt.SparseMat { units = 3, fan_in = 2, activation = "tanh" }, gt.DenseMat { units = 2 },
  }
end

local function repeated_network()
  local g, layer = gt.graph(), gt.DenseMat { units = 2 }
  return g:output((random_repeats.stored(gt.scan, function(state, item)
    return gt.map(function(v) return (v * item):tanh() end, layer(state))
  end, { 0, 1 }, g:input(3))))
end

local function step(s) return s.g:step(X, Y, { loss = "cross_entropy", optimizer = s.optimizer }) end

---The model, with its newest parameters and its moments on the device.
function operations.start(folder)
  local s = { g = network(), optimizer = gt.optim.adam { lr = 0.1 }, folder = folder }
  step(s)
  return s
end

function operations.predict(s) return s.g:predict(X) end

operations.step = step

local function fit(s, options)
  options.loss, options.optimizer = options.loss or "cross_entropy", s.optimizer
  options.batch_size, options.progress = 2, false
  local history = s.g:fit(DATA, options)
  return history[#history].loss
end

local function weight(s, i, j) return s.g:layer(2):node("weights", i, j) end

-- The next step moves the moments from one pruned form to another.
local function prune_twice(s)
  s.g:prune(weight(s, 1, 1))
  step(s)
  s.g:prune { weight(s, 2, 2), s.g:layer(2):node("bias", 1) }
end

-- Two views that train different weights, each of which has run once.
local function prune_and_switch(s)
  prune_twice(s)
  s.first = s.g:view { outputs = s.g:outputs()[1] }
  s.first:step(X, Y, { loss = "huber", optimizer = s.optimizer })
  step(s)
end

local function contents(path)
  local file <close> = assert(io.open(path, "rb"))
  return file:read "a"
end

local function export(extension)
  return function(s)
    s.g:export(s.folder .. "/model." .. extension)
    return contents(s.folder .. "/model." .. extension)
  end
end

local function write_and_read(name, value)
  return function(s)
    gt.write(s.folder .. "/" .. name, value)
    return gt.read(s.folder .. "/" .. name)
  end
end

local function train_new(options)
  local g <close> = gt.sequential(options)
  local x = gt.rand { 2, #g:inputs() }
  return g:backward(x, gt.rand { 2, #g:outputs() }, "mse")
end

local penalised = gt.loss.custom(function(y_true, y_pred)
  return (y_pred[1] - y_true[1]) ^ 2 + gt.grad(y_pred[2], y_pred[2]:graph():inputs()[1]) ^ 2
end)

local function write_table(s)
  gt.write(s.folder .. "/table.csv", { { 1, "red", "a" }, { "NA", "blue", "b" }, { 3, "red", "a" } },
    { header = { "size", "colour", "kind" } })
end

local function checkpoint(s)
  os.remove(s.folder .. "/run.1.gtrain") -- so that each try keeps the earlier file under one name
  return fit(s, { checkpoint = s.folder .. "/run.gtrain" })
end

operations.all = {
  { name = "a whole training", on_device = true, run = function()
    local g <close> = network()
    local function edit() g:freeze(g:layer(1)) end -- so that the second epoch allocates too
    g:fit(DATA, { loss = "cross_entropy", epochs = 2, batch_size = 2, progress = false, on_epoch = edit })
    return g:evaluate(DATA)
  end },
  { name = "fit", on_device = true, keeps_epoch = true,
    run = function(s) return fit(s, { validation = DATA, patience = 1 }) end },
  { name = "metrics",
    run = function(s) return s.g:evaluate(DATA, "cross_entropy", { metrics = { "auc", "f1" } }) end },
  { name = "an ignored label", run = function(s) return s.g:evaluate(DATA, gt.loss.cross_entropy { ignore = 1 }) end },
  { name = "a custom loss", run = function(s) return fit(s, { loss = penalised }) end },
  { name = "a view", run = function(s)
    local view = s.g:view { outputs = s.g:layer(1):unit(1) }
    return { view:predict(X), #view:plan() }
  end },
  { name = "terms and groups", run = function()
    local g <close> = network()
    local optimizer = gt.optim.adam { params = g:layers(), groups = { { params = g:layer(2):params "bias", max = 0 } } }
    local terms = { { x = X, y = Y, weights = Y }, { x = X[1], y = { 0 }, view = g:view { outputs = g:outputs()[1] } } }
    terms[1].loss = "cross_entropy"
    g:fit(terms, { loss = "mse", optimizer = optimizer, batch_size = 2, progress = false })
    return g:get_params()
  end },
  { name = "minimizing", run = function()
    local g <close>, losses = network(), {}
    g:configure { precision = "f64" }
    for i, method in ipairs { "lm", "lbfgs" } do
      losses[i] = g:minimize({ x = X[1], y = { 1, 0 } }, { method = method, iterations = 1 }).loss
    end
    return losses
  end },
  { name = "losses made in a loop", run = function(s)
    local values = {}
    for i = 1, 5 do values[i] = s.g:evaluate(DATA, gt.loss.custom(function(_, p) return i * p[1] end)).loss end
    return values
  end },
  { name = "backward", on_device = true,
    run = function(s) return { s.g:backward(X, Y, "cross_entropy"), s.g:layer(1):grad "weights" } end },
  { name = "trace", on_device = true, run = function(s) return { s.g:trace(X, Y, "cross_entropy") } end },
  { name = "a loss of tensors", on_device = true, run = function() return gt.compute_loss(X, X, "huber") end },
  { name = "tensors", on_device = true, run = function()
    local x = gt.tensor(X, { device = gt.device() })
    return gt.cat({ (x * 2 + x):matmul(x:transpose()), x:rows { 3, 1, 2 } }, 2):softmax()
  end },
  { name = "reducing and sorting", on_device = true, run = function()
    local x = gt.stack { gt.randperm(70, { device = gt.device() }) % 9, gt.randint(1, 6, 70, { device = gt.device() }) }
    return { x:sum(2):expand { 2, 2 }, x:std(), x:topk(3) }
  end },
  { name = "compact", on_device = true, prepare = function(s) s.g:prune(weight(s, 1, 1)) end,
    run = function(s) s.g:compact() end },
  { name = "dots", run = function(s)
    local g <close> = gt.graph()
    local x = gt.map(function(row) return gt.dot(row, row) end, g:input { 2, 8 })
    g:output(gt.Conv2d { filters = 1, size = { 1, 8 } }(gt.cat { x, x, x, x }:reshape { 1, 1, 8 }))
    g:save(s.folder .. "/dots.gtrain")
    local loaded <close> = gt.load(s.folder .. "/dots.gtrain")
    return loaded:view { outputs = loaded:outputs() }:predict(gt.ones(16))
  end },
  { name = "expanding dots",
    prepare = function(s) s.wide = gt.sequential { input_dim = 8, gt.DenseMat { units = 2, bias = false } } end,
    run = function(s)
      s.wide:clone():compact()
      return s.wide:matrices().operands
    end },
  { name = "a convolution", run = function()
    return train_new { input_shape = { 1, 4, 4 }, gt.Conv2d { filters = 2, size = 3 }, gt.MaxPool2d { size = 2 } }
  end },
  { name = "the scalar engine",
    run = function() return train_new { engine = "scalar", input_dim = 2, gt.Softmax() } end },
  { name = "the reference engine",
    run = function() return train_new { engine = "reference", input_dim = 2, gt.LayerNorm() } end },
  { name = "a layer's call", run = function(s) s.g:output(gt.DenseMat { units = 2 }(s.g:outputs())) end },
  { name = "gt.scan", run = function(s)
    local x = s.g:inputs()
    local last = gt.scan(function(state) return gt.grad(gt.sum(s.g:layer(1)(state)), state) * x[1] end, x, 2)
    s.g:output(last:slice(1, 2))
  end },
  { name = "stored repeats", run = function(s)
    local g <close> = repeated_network()
    g:save(s.folder .. "/repeats.gtrain")
    local loaded <close> = gt.load(s.folder .. "/repeats.gtrain")
    return { loaded:stats(), loaded:predict(X) }
  end },
  { name = "a stored map", run = function(s)
    s.g:output(random_repeats.stored(gt.map, function(v) return v:sin() * s.g:param(2) end, s.g:outputs()))
  end },
  { name = "unrolling", prepare = function(s) s.repeated = repeated_network() end,
    run = function(s) return { s.repeated:layer(1):unit(1):id(), s.repeated:predict(X) } end },
  { name = "lazy lists", run = function()
    local g <close> = gt.graph()
    local x = g:input { 64, 64 }:transpose()
    local y = gt.cat { x:at(2), x:at(3) }
    y[2] = gt.sum(y)
    return { y[1]:id(), y[2]:id(), y[128]:id() }
  end },
  { name = "prune", run = function(s) return s.g:prune { fraction = 0.5 } end },
  { name = "a step after pruning", prepare = prune_twice, run = step },
  { name = "going back to a pruned view", prepare = prune_and_switch,
    run = function(s) return s.first:step(X, Y, { loss = gt.loss.huber { delta = 2 }, optimizer = s.optimizer }) end },
  { name = "fit after pruning", prepare = prune_twice, keeps_epoch = true,
    run = function(s) return fit(s, { validation = DATA, patience = 1 }) end },
  { name = "compact after pruning", prepare = prune_twice, run = function(s) s.g:compact() end },
  { name = "a checkpoint after pruning", prepare = prune_twice, keeps_epoch = true, run = checkpoint },
  { name = "grow", run = function(s) return s.g:layer(1):grow(2) end },
  { name = "grow after pruning", prepare = prune_twice, run = function(s) return s.g:layer(2):grow(2) end },
  { name = "grow by gradient",
    run = function(s) return s.g:layer(1):grow { count = 2, x = X, y = Y, loss = "cross_entropy" } end },
  { name = "rewire", run = function(s)
    local g <close> = s.g:clone()
    for _, method in ipairs { "set", "rigl" } do
      local rewire = { method = method, every = 1, stop = 1, fraction = 0.9 }
      g:fit(DATA, { loss = "cross_entropy", batch_size = 3, progress = false, rewire = rewire })
    end
    return g:predict(X)
  end },
  { name = "prune_units", run = function(s) return s.g:layer(1):prune_units { 2 } end },
  { name = "connect an absent edge", prepare = function(s) s.g:prune { fraction = 1, layers = { 1 } } end,
    run = function(s) s.g:connect(s.g:inputs()[1], s.g:layer(1):unit(2), 0.5) end },
  { name = "tie", only_lua = true, run = function(s) s.g:tie(weight(s, 1, 1), weight(s, 2, 2)) end },
  { name = "connect", run = function(s) s.g:connect(s.g:inputs()[1], s.g:outputs()[2], 0.5) end },
  { name = "replace", run = function(s) s.g:replace(weight(s, 1, 1), 2) end },
  { name = "freeze", only_lua = true, run = function(s) s.g:freeze(s.g:layer(1)) end },
  { name = "clone", run = function(s) return s.g:clone():matrices().operands end },
  { name = "from_matrices", run = function(s) return gt.from_matrices(s.g:matrices()):stats() end },
  { name = "save and load", run = function(s)
    s.g:save(s.folder .. "/model.gtrain")
    return gt.load(s.folder .. "/model.gtrain"):layer(2):get "weights"
  end },
  { name = "a checkpoint", keeps_epoch = true, run = checkpoint },
  { name = "resume", keeps_epoch = true, once = checkpoint,
    run = function(s) return fit(s, { checkpoint = s.folder .. "/run.gtrain", resume = true }) end },
  { name = "export to ONNX", run = export "onnx" },
  { name = "export to C", run = export "c" },
  { name = "export of loops", prepare = function(s) s.repeated = repeated_network() end,
    run = function(s) return export "onnx" { g = s.repeated, folder = s.folder } end },
  { name = "export to Graphviz", run = export "dot" },
  { name = "npy", run = write_and_read("x.npy.gz", X) },
  { name = "safetensors", run = write_and_read("x.safetensors", { x = X }) },
  { name = "CSV", once = write_table,
    run = function(s) return gt.data.csv(s.folder .. "/table.csv", { target = "kind", quiet = true }) end },
}

return operations
