local consumers = require "spec.support.consumers"
local gt = require "gtrain"
local networks = require "spec.support.random_networks"
local random = require "spec.support.random_graphs"
local repeats = require "spec.support.random_repeats"
local support = require "spec.support"

local with_onnx, with_c = consumers.with "onnxruntime", consumers.with "a C compiler"
local with_numpy, with_safetensors = consumers.with "numpy", consumers.with "safetensors"

local function with_biases(g)
  for _, layer in ipairs(g:layers()) do
    for _, name in ipairs(layer:names()) do
      if name == "bias" then layer:set(name, gt.randn(layer:get(name):shape())) end
    end
  end
  return g
end

local function dense()
  return with_biases(gt.sequential {
    input_dim = 40,
    gt.DenseMat { units = 48, activation = "relu", name = "first" },
    gt.Dropout { rate = 0.3 },
    gt.DenseMat { units = 32, activation = "gelu", bias = false },
    gt.DenseMat { units = 10 },
  })
end

local function pruned(fraction)
  local g = dense()
  g:prune { fraction = fraction }
  return g
end

local function convolutional()
  return with_biases(gt.sequential {
    input_shape = { 3, 12, 12 },
    gt.Conv2d { filters = 8, size = 3, padding = 1, activation = "relu" },
    gt.MaxPool2d { size = 3, stride = 2, padding = 1 },
    gt.Conv2d { filters = 8, size = 3, stride = 2, activation = "silu" },
    gt.DenseMat { units = 10 },
    gt.Softmax {},
  })
end

local function irregular()
  local function name(i) return "n" .. i end
  local edges = random.list(300, function(i) return { name(i % 60 + 1), name(math.random(6, 60)) } end)
  local outputs = random.list(4, function(i) return edges[i][2] end)
  return with_biases(gt.sequential {
    gt.Network { edges = edges, inputs = random.list(5, name), outputs = outputs, activation = "tanh", steps = 4 },
  })
end

local function custom()
  local g = gt.graph()
  local x, w = g:input(6), g:param(-0.7)
  local h = gt.LayerNorm {}(gt.DenseMat { units = 20, activation = function(z) return z * (w * z):sin() end }(x))
  local slope = gt.grad(gt.dot(h, h) * h[1], { x[1] })[1]
  g:replace(w, w:abs())
  return g:output { slope, gt.select(gt.less(x[2], 0), gt.min(h), x[3]:softplus() ^ w), x[4], w:exp(), 2.5 }
end

local function chain()
  local g = gt.graph()
  local x = g:input(2)
  local y = x[1]
  for i = 1, 150 do y = (y * g:param(0.9) + x[2] / i):tanh() end
  return g:output { y }
end

local function long_rows()
  local g = gt.graph()
  local x = g:input(700)
  local squares = random.list(700, function(i) return x[i] * x[i] end)
  return g:output { gt.sum(squares), gt.max(x), gt.dot(x, random.list(700, function() return math.random() end)) }
end

local function sequence()
  local function attend(x) return x + gt.SelfAttention { heads = 2, causal = true, dropout = 0.5 }(x) end
  return gt.sequential { input_shape = { 3, 2 }, gt.LSTM { units = 4 }, attend, gt.GRU { units = 2 } }
end

local function looked_up()
  local g, embed = gt.graph(), gt.Embedding { count = 4, dim = 3 }
  local x = g:input(3)
  local labels = (x * 9):floor() % 4 + 1
  local vectors = embed(labels) + gt.Embedding { count = 3, dim = 3 }(g:range(3))
  return g:output(gt.lookup(embed:project(gt.Dropout { rate = 0.5 }(vectors)):transpose(), labels:slice(1, 2)))
end

local function batch_normalised()
  local g = gt.sequential { input_shape = { 2, 3, 3 }, gt.BatchNorm {}, gt.DenseMat { units = 4 }, gt.BatchNorm {} }
  g:step(gt.randn { 6, 18 } + 2, gt.randn { 6, 4 }, { loss = "mse", optimizer = gt.optim.sgd { lr = 0.1 } })
  return g
end

local function stored(make) return function() return repeats.stored(make) end end

-- The statistics of a map's body, and those of the nodes before it, are used only while training.
local function normalised_in_a_loop()
  local g = gt.graph()
  local inner, x = gt.BatchNorm {}, gt.BatchNorm {}(g:input { 4, 3 })
  g:output(gt.scan(function(state, item) return inner(state + item):tanh() end, { 0, 0, 0 }, x))
  g:step(gt.randn { 6, 12 } + 2, gt.randn { 6, 3 }, { loss = "mse", optimizer = gt.optim.sgd { lr = 0.1 } })
  return g
end

-- A state whose entries change places, items that nothing reads, counted steps, and weights that a map computes.
local function odd_loops()
  local g = gt.graph()
  local x = g:input(30)
  local weights = gt.map(function(step) return (step * g:param(0.3)):sin() end, g:range(30))
  local turned = gt.scan(function(s) return { s[2], s[3], (s[1] + gt.dot(weights, x)):cos() } end, x:slice(1, 3), 5)
  local _, counted = gt.scan(function(s, step) return s, s * step end, x[4], 4)
  local alike = gt.map(function() return x[5]:exp() end, x:slice(1, 3))
  local wide = gt.map(function(item) return gt.max(x * item) end, x:slice(6, 9))
  return g:output(gt.cat { turned, counted, alike, wide, weights:slice(1, 2) })
end

-- Only the instance that nothing reads depends on the batch.
local function half_read()
  local g = gt.graph()
  local x = g:input(2)
  return g:output { gt.map(function(item) return item:sin() end, { x[1], gt.batch_mean(x[2]) })[1] }
end

local function lstm(steps)
  return gt.sequential { input_shape = { steps, 8 }, gt.LSTM { units = 24 }, gt.LSTM { units = 24 } }
end

local MODELS = {
  { name = "dense", make = dense },
  { name = "lightly pruned", make = function() return pruned(0.1) end },
  { name = "heavily pruned", make = function() return pruned(0.92) end },
  { name = "convolutional", make = convolutional },
  { name = "irregular", make = irregular },
  { name = "custom", make = custom },
  { name = "sequence", make = sequence },
  { name = "lookup", make = looked_up },
  { name = "batch-normalised", make = batch_normalised },
  { name = "looped sequence", make = stored(sequence) },
  { name = "looped lookup", make = stored(looked_up) },
  { name = "looped batch-normalised", make = stored(normalised_in_a_loop) },
  { name = "oddly looped", make = stored(odd_loops) },
  { name = "half-read", make = stored(half_read) },
  { name = "100-step", make = function() return lstm(100) end },
  { name = "deep and narrow", make = chain },
  { name = "long-rowed", make = long_rows },
  { name = "reference-engine", make = function() return dense():configure { engine = "reference" } end },
}

local function case_of(make)
  gt.seed(7)
  local g = make()
  return { graph = g, x = gt.randn { 5, #g:inputs() } }
end

-- An export draws random numbers of its own, so an input stands in for them.
local function replace_noise(g)
  local replacements = {}
  for id, op in ipairs(g:matrices().op_type) do
    if op == gt.ops.random then replacements[#replacements + 1] = { g:node(id), g:inputs()[1]:abs() / 2 } end
  end
  g:replace(replacements)
end

local function random_cases()
  local cases = {}
  for seed, block in ipairs(networks.BLOCKS) do
    for round = 1, random.ROUNDS do cases[#cases + 1] = networks.make(100 * round + seed, { block = block }) end
  end
  for seed = 1, 12 * random.ROUNDS do cases[#cases + 1] = random.tangle(seed) end
  for seed = 1, 4 * random.ROUNDS do cases[#cases + 1] = random.lattice(seed) end
  for _, case in ipairs(cases) do replace_noise(case.graph) end
  return cases
end

local function nested_cases()
  local cases = {}
  for seed = 1, 6 * random.ROUNDS do
    local g = repeats.stored(repeats.model, seed, gt, true)
    cases[seed] = { graph = g, x = gt.randn { 3, #g:inputs() }, tolerance = 2e-4 } -- they magnify rounding
  end
  return cases
end

-- By default to 1e-5 of the largest output.
local function assert_predicts(case, y)
  local expected = case.graph:predict(case.x)
  local largest = math.max(expected:max(), -expected:min())
  support.assert_close(expected, y, { rtol = 0, atol = (case.tolerance or 1e-5) * largest })
end

local function run_onnx(cases)
  local folder, paths = support.temporary_folder(), {}
  for i, case in ipairs(cases) do
    paths[i] = ("%s/model%d.onnx"):format(folder, i)
    case.graph:export(paths[i])
    gt.write(paths[i] .. ".x.npy", case.x)
  end
  local reports = consumers.python("onnx", paths)
  for i, report in ipairs(reports) do report.y = gt.read(paths[i] .. ".y.npy") end
  assert.equal(#cases, #reports)
  return reports
end

local C_DRIVER = [[
#include <stdio.h>
#include <stdlib.h>
static void run(void (*predict)(const float *, float *), int rows, size_t inputs, size_t outputs) {
    float *x = malloc((inputs + 1) * sizeof *x), *y = malloc(outputs * sizeof *y);
    while (rows-- > 0 && fread(x, sizeof *x, inputs, stdin) == inputs) {
        predict(x, y);
        fwrite(y, sizeof *y, outputs, stdout);
    }
}
]]

-- All the models in one program, which also shows that their names do not clash.
local function run_c(cases)
  local folder, includes, calls, input = support.temporary_folder(), {}, {}, {}
  for i, case in ipairs(cases) do
    local x = gt.tensor(case.x)
    case.graph:export(("%s/model%d.c"):format(folder, i))
    includes[i] = ('#include "model%d.c"\n'):format(i)
    calls[i] = ("run(model%d_predict, %d, %d, %d);"):format(i, #x, #case.graph:inputs(), #case.graph:outputs())
    for _, row in ipairs(x:totable()) do input[#input + 1] = string.pack(("f"):rep(#row), table.unpack(row)) end
  end
  local main = ("%s%sint main(void) { %s }\n"):format(C_DRIVER, table.concat(includes), table.concat(calls))
  local output, at = consumers.run_c({ support.write_file(folder .. "/main.c", main) }, table.concat(input)), -3
  local function next_float()
    at = at + 4
    return (string.unpack("f", output, at))
  end
  return random.list(#cases, function(i)
    local width = #cases[i].graph:outputs()
    return { y = gt.tensor(random.list(#cases[i].x, function() return random.list(width, next_float) end)) }
  end)
end

local HOSTILE = { '"); system("x', "*/ ??/ \\", "50% é\n<b>&amp;" }

local function fitted_on_hostile_names()
  local path = support.temporary_file "table.csv"
  gt.write(path, { { 1, 2, HOSTILE[3] }, { 3, 5, "b" }, { 4, 1, "b" } },
    { header = { HOSTILE[1], HOSTILE[2], "kind" } })
  local g = gt.sequential { input_dim = 2, gt.DenseMat { units = 2 } }
  g:fit(gt.data.csv(path, { target = "kind" }), { loss = "cross_entropy", progress = false })
  return g
end

for format, consumer in pairs { [".onnx"] = { with_onnx, run_onnx }, [".c"] = { with_c, run_c } } do
  local spec, run = table.unpack(consumer)

  describe("an export to " .. format, function()
    local cases, results -- one run serves them all, since a consumer takes a second to start
    for i, model in ipairs(MODELS) do
      spec("predicts as the " .. model.name .. " model does", function()
        cases = cases or random.list(#MODELS, function(k) return case_of(MODELS[k].make) end)
        results = results or run(cases)
        assert_predicts(cases[i], results[i].y)
      end)
    end

    spec("predicts as random graphs do", function()
      local drawn = random_cases()
      for i, result in ipairs(run(drawn)) do assert_predicts(drawn[i], result.y) end
    end)

    spec("predicts as random nested maps and scans do", function()
      local drawn = nested_cases()
      for i, result in ipairs(run(drawn)) do assert_predicts(drawn[i], result.y) end
    end)

    it("is no larger for a longer loop", function()
      local sizes = {}
      for i, steps in ipairs { 100, 3000 } do
        local path = support.temporary_file("model" .. format)
        gt.seed(1)
        lstm(steps):export(path)
        sizes[i] = #support.read_file(path)
      end
      assert.near(sizes[1], sizes[2], sizes[1] / 200) -- some numbers have more digits
    end)

    support.each_device(function(device)
      spec("has the weights that training left", function()
        local case = case_of(dense)
        case.graph:configure { device = device }:fit({ x = case.x, y = { 1, 2, 3, 4, 5 } },
          { loss = "cross_entropy", optimizer = gt.optim.adam { lr = 0.1 }, progress = false })
        assert_predicts(case, run { case }[1].y)
      end)
    end)

    spec("keeps the lower tails of sigmoid and softplus", function()
      local g = gt.graph()
      local x = g:input(1)[1]
      g:output { x:sigmoid():log(), x:softplus():log() }
      local y = run { { graph = g, x = gt.tensor { { -80 }, { -20 }, { -9 }, { 0 }, { 30 } } } }[1].y
      support.assert_close({
        { -80, -20, -9.0001234, math.log(0.5), 0 }, { -80, -20, -9.0000617, math.log(math.log(2)), math.log(30) },
      }, y:transpose())
    end)

    spec("keeps log1p and expm1 precise near 0 and at their ends, and gives % the divisor's sign", function()
      local g = gt.graph()
      local x = g:input(1)[1]
      g:output { x:log1p() / x, x:expm1() / x, x % 0.75, x % -0.75, x:floor(), x:tan(), x:atan() }
      local y = run { { graph = g, x = gt.tensor { { 1e-12 }, { -1e-4 }, { -1 }, { 3 } } } }[1].y
      support.assert_close({
        { 1, 1.00005, math.huge, math.log(4) / 3 }, { 1, 0.99995, 1 - math.exp(-1), (math.exp(3) - 1) / 3 },
        { 0, 0.7499, 0.5, 0 }, { -0.75, -1e-4, -0.25, 0 }, { 0, -1, -1, 3 },
        { 0, -1e-4, math.tan(-1), math.tan(3) }, { 0, -1e-4, -math.pi / 4, math.atan(3) },
      }, y:transpose())
    end)

    spec("draws normal numbers", function()
      local g = gt.graph()
      g:output { g:normal() + g:input(1)[1] }
      local y = run { { graph = g, x = gt.zeros { 8000, 1 } } }[1].y
      support.assert_close({ 0, 1, 0.6827 }, { y:mean(), (y * y):mean(), y:abs():lt(1):mean() }, { atol = 0.1 })
    end)

    spec("hands a value that is not finite only to the units that read it", function()
      local layer = gt.DenseMat { units = 8, initializer = 1 }
      local g = gt.sequential { input_dim = 16, layer }
      g:prune(layer:node("weights", 16, 1))
      local x = gt.ones { 3, 16 }
      x[1][16], x[2][16] = 0 / 0, -math.huge
      local y = run { { graph = g, x = x } }[1].y
      assert.same({ 15, 15, 15, -math.huge, 16 }, { y[1][1], y[2][1], y[3][1], y[2][2], y[3][2] })
      assert.is_true(y[1][2] ~= y[1][2])
    end)

    spec("gives a pruned unit the infinity that it reads, whatever it does not read", function()
      local layer, inf = gt.DenseMat { units = 8, initializer = 1 }, math.huge
      local g = gt.sequential { input_dim = 16, layer }
      g:prune(layer:node("weights", 16, 1))
      layer:node("weights", 1, 3):set(-2)
      local x = gt.ones { 3, 16 }
      for row, last in ipairs { -inf, 0 / 0, inf } do x[row][1], x[row][16] = inf, last end
      local y = run { { graph = g, x = x } }[1].y
      assert.same({ inf, inf, inf, inf, -inf }, { y[1][1], y[2][1], y[3][1], y[3][2], y[1][3] })
      for _, value in ipairs { y[1][2], y[2][2], y[3][3] } do assert.is_true(value ~= value) end
    end)

    spec("serves a graph without inputs", function()
      local g = gt.graph()
      g:output { g:param(3) * 2, -math.huge }
      assert.same({ { 6, -math.huge } }, run { { graph = g, x = gt.zeros { 1, 0 } } }[1].y:totable())
    end)

    spec("draws anew in each instance of a loop", function()
      local g = gt.graph()
      local x = g:input(12)
      g:output(repeats.stored(function()
        local total = gt.scan(function(sum, item) return sum + item end, 0, gt.map(function() return g:random() end, x))
        return { total, (gt.scan(function(sum) return sum + g:random() end, x[1], 12)) }
      end))
      local y = run { { graph = g, x = gt.zeros { 4000, 12 } } }[1].y - 6 -- of variance 1, where one draw gives 12
      support.assert_close({ 0, 1 }, { y:mean(), (y * y):mean() }, { atol = 0.15 })
    end)

    spec("draws random numbers where a prediction does", function()
      local g = gt.graph()
      local y = run { { graph = g:output { g:input(1)[1] + g:random() }, x = gt.ones { 2000, 1 } } }[1].y
      assert.is_true(y:min() >= 1 and y:min() < 1.02 and y:max() <= 2 and y:max() > 1.98)
    end)
  end)
end

describe("an export to .onnx", function()
  with_onnx("has a Gemm for each dense layer, and no dropout", function()
    local ops = run_onnx { case_of(dense) }[1].ops
    assert.same({ Gemm = 3, Relu = 1, Mul = 3, Erf = 1, Add = 1, Identity = 1 }, ops)
  end)

  with_onnx("has a MatMul for each convolution", function()
    assert.equal(2, run_onnx { case_of(convolutional) }[1].ops.MatMul)
  end)

  with_onnx("has a Scan for each recurrent layer", function()
    assert.equal(2, run_onnx { case_of(function() return lstm(100) end) }[1].ops.Scan)
  end)

  with_onnx("takes any number of rows", function()
    local case = case_of(convolutional)
    support.assert_close(case.graph:predict(case.x:rows(1, 1)), run_onnx { case }[1].first_row)
  end)

  with_onnx("carries the names of features and classes", function()
    local metadata = run_onnx { { graph = fitted_on_hostile_names(), x = { { 1, 2 } } } }[1].metadata
    assert.same({ { HOSTILE[1], HOSTILE[2] }, { HOSTILE[3], "b" } }, { metadata.features, metadata.classes })
  end)
end)

describe("an export to .c", function()
  with_c("names its targets with their offsets", function()
    local file = support.temporary_file("large.csv", "t,y\n1,5000000001\n2,5000000002\n")
    local g, path = gt.sequential { input_dim = 1, gt.DenseMat { units = 1 } }, support.temporary_file "model.c"
    g:fit(gt.data.csv(file, { target = "y", quiet = true }), { loss = "mse", progress = false })
    g:export(path)
    local main = support.temporary_file("main.c", [[
      #include <stdio.h>
      extern const char *const model_targets[];
      int main(void) { printf("%s", model_targets[0]); }
]])
    assert.equal("y-5000000001", consumers.run_c { path, main })
  end)

  with_c("keeps names from a user's file as text", function()
    local path = support.temporary_file "2 odd-name.v1.c"
    fitted_on_hostile_names():export(path)
    local main = support.temporary_file("main.c", [[
      #include <stdio.h>
      #define NAME(part) model_2_odd_name_v1_##part
      extern const char *const NAME(features)[], *const NAME(classes)[];
      int main(void) { printf("%s|%s|%s", NAME(features)[0], NAME(features)[1], NAME(classes)[0]); }
]])
    assert.equal(table.concat(HOSTILE, "|"), consumers.run_c { path, main })
  end)
end)

describe("tensors that gtrain writes", function()
  with_numpy("are read by numpy", function()
    for dtype, values in pairs { float32 = { { 0.5, -2 }, { 3, 1024 } }, int32 = { 16777217, -1 } } do
      local path = support.temporary_file "tensor.npy"
      gt.write(path, gt.tensor(values, { dtype = dtype }))
      assert.same({ dtype = dtype, values = values }, consumers.python("npy", { path }))
    end
  end)

  with_safetensors("are read by safetensors: layers', named and unnamed parameters", function()
    local g, layer = gt.graph(), gt.DenseMat { units = 2, name = 'a "b"' }
    g:output { layer(g:input(2))[1] * g:param(0.5, "gain") + g:param(4) + 9 }
    layer:set("weights", { { 1, 2 }, { 3, 4 } })
    g:prune(layer:node("weights", 2, 1))
    local path = support.temporary_file "model.safetensors"
    g:export(path)
    assert.same({
      ['a "b".weights'] = { { 1, 2 }, { 0, 4 } }, ['a "b".bias'] = { 0, 0 },
      gain = { 0.5 }, ["unnamed.parameters"] = { 4 },
    }, consumers.python("safetensors", { path }))
  end)

  with_safetensors("include the model file, which survives repacking", function()
    local case, path = case_of(dense), support.temporary_file "model.gtrain"
    case.graph:save(path)
    consumers.python("repack", { path })
    assert.same(case.graph:predict(case.x):totable(), gt.load(path):predict(case.x):totable())
  end)
end)

describe("weights that PyTorch saved", function()
  for _, dtype in ipairs { "f32", "f16", "bf16" } do
    it("as " .. dtype .. " load into DenseMat and predict the same", function()
      local saved = gt.read(("spec/fixtures/pytorch_%s.safetensors"):format(dtype))
      local g = gt.sequential {
        input_dim = 5,
        gt.DenseMat { units = 7, activation = "gelu", name = "0" },
        gt.DenseMat { units = 3, name = "2" },
      }
      for _, layer in ipairs(g:layers()) do
        layer:set("weights", saved[layer:name() .. ".weight"]:transpose())
        layer:set("bias", saved[layer:name() .. ".bias"])
      end
      support.assert_close(saved.y, g:predict(saved.x))
    end)
  end
end)

describe("g:export", function()
  it("names the extensions that it knows", function()
    support.assert_raises("expected .onnx, .c, .safetensors or .dot", function() dense():export "model.pt" end)
  end)

  it("takes options only for a drawing", function()
    support.assert_raises("unknown option 'x'", function() dense():export(support.temporary_file "m.c", { x = {} }) end)
  end)

  for _, extension in ipairs { ".onnx", ".c", ".dot" } do
    it("leaves the previous " .. extension .. " file when the graph has no outputs", function()
      local path = support.temporary_file("model" .. extension, "before")
      support.assert_raises("the graph has no outputs", function() gt.graph():export(path) end)
      assert.equal("before", support.read_file(path))
    end)
  end

  it("refuses two tensors of one name", function()
    local g = dense()
    g:param(1, "first.bias")
    support.assert_raises("'first.bias' is already taken", function()
      g:export(support.temporary_file "model.safetensors")
    end)
  end)
end)
