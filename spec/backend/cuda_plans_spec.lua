-- CUDA gets programs of its own, with more zeros and fewer tables. The CPU can run those too, so they need no card.
local probe = require "spec.faults.probe"
local support = require "spec.support"

describe("the programs for CUDA, run on the CPU,", function()
  for number, name in ipairs {
    "compile/pruned", "compile/padding", "graph/random_graph", "graph/random_edit", "graph/grad", "layer/network",
    "backend/schedule", "backend/large_step", "compile/spelling", "compile/batched_gemm", "runtime/groups",
    "runtime/terms", "backend/network_step",
  } do
    -- Under the sanitizers, the first two stand for all.
    it(("pass %s_spec%s"):format(name, number > 2 and " #unsanitized" or ""), function()
      local command = probe.command([[
        probe.plan_as_cuda()
        arg = { [0] = "busted", "--output=plainTerminal", "--filter=on cpu", ... }
        require "busted.runner" { standalone = false }]], ("spec/%s_spec.lua"):format(name))
      -- Their kernels differ little from those of the first run, which CI compiles.
      assert.matches("\n[1-9]%d* successes / 0 failures / 0 errors", probe.output("GTRAIN_KERNEL_DIR= " .. command))
    end)
  end

  it("need every file of kernels in the script that compute-sanitizer checks", function()
    local folder = support.temporary_folder()
    local command = probe.command("probe.plan_as_cuda() arg = { [0] = ... } dofile(...)", "spec/faults/cuda_forms.lua")
    probe.output(("GTRAIN_DEVICE=cpu GTRAIN_KERNEL_DIR=%s %s"):format(support.quote(folder), command))
    local texts, missing = probe.output(("grep -h '^#line' %s/*.cu | sort -u"):format(support.quote(folder))), {}
    -- A population's kernel is the same for all models.
    for path in support.shell("find kernels -name '*.cu' -not -path '*/member/*' | sort"):gmatch "%S+" do
      if not texts:find(path, 1, true) then missing[#missing + 1] = path:match "[^/]*$" end
    end
    table.sort(missing)
    -- The prelude, the static modules' own files, and what only a card's rounds, gt.kernel or OpenCL compile.
    assert.same({
      "batch_sums.cu", "batched_gemm.cu", "cast.cu", "choose_edges.cu", "convolution.cu", "cuda.cu", "describe.cu",
      "dynamic.cu", "dynamic_layout.cu", "elements.cu", "gradients.cu", "interpreted_map.cu", "lookups.cu",
      "move_edges.cu", "pairwise.cu", "rounds.cu", "scan.cu", "select.cu", "split_sums.cu", "steps.cu", "tensors.cu",
      "transfers.cu",
    }, missing)
  end)

  it("need no new fused kernel for the third pruned form and later, however narrow the layers get", function()
    local folder = support.temporary_folder()
    local command = probe.command [[
      probe.plan_as_cuda()
      gt.seed(1)
      local g = gt.sequential {
        input_dim = 9, device = "cpu", schedule = "resident",
        gt.DenseMat { units = 20, activation = "gelu" }, gt.Dropout { rate = 0.2 },
        gt.DenseMat { units = 18, activation = "tanh" }, gt.DenseMat { units = 3 },
      }
      for round = 0, 8 do
        for number = 3, round > 0 and 4 or 0 do require "spec.support.pruning".cut(g, number, 4 + round) end
        g:fit({ x = gt.randn { 32, 9 }, y = gt.rand { 32, 3 } }, { loss = "mse", batch_size = 32, progress = false })
      end]]
    probe.output(("GTRAIN_KERNEL_DIR=%s %s"):format(support.quote(folder), command))
    -- One for the whole model, one for its first pruned form, and one that takes any sizes.
    assert.equal("3", probe.output(("grep -l fused/resident.cu %s/*.cu | wc -l"):format(support.quote(folder))))
  end)

  it("keep the fused kernel with a view, row weights, terms or groups", function()
    for _, run in ipairs {
      'g:view { inputs = hidden }:fit({ x = gt.randn { 32, 20 }, y = y }, options)',
      'g:fit({ x = x, y = y, weights = gt.rand(32) }, options)',
      'g:fit({ { x = x, y = y }, { x = x:rows(1, 5), y = y:rows(1, 5) } }, options)',
      [[options.optimizer = gt.optim.adam { groups = { { params = g:layer(1), min = 0 } } }
        g:fit({ x = x, y = y }, options)]],
    } do
      local folder = support.temporary_folder()
      probe.output(("GTRAIN_KERNEL_DIR=%s %s"):format(support.quote(folder), probe.command([[
        probe.plan_as_cuda()
        local g = gt.graph { device = "cpu", schedule = "resident" }
        local hidden = gt.DenseMat { units = 20, activation = "tanh" }(g:input(9))
        g:output(gt.DenseMat { units = 3 }(hidden))
        local x, y = gt.randn { 32, 9 }, gt.rand { 32, 3 }:argmax()
        local options = { loss = "cross_entropy", progress = false }
        ]] .. run)))
      local kernels = probe.output(("grep -l fused/resident.cu %s/*.cu | wc -l"):format(support.quote(folder)))
      assert.equal("1", kernels, run)
    end
  end)

  -- A step that reads a table waits for it, and many tables cost a model the kernel that has its sizes built in.
  for _, loss in ipairs { "mse", "mae", "huber", "bce_with_logits" } do
    it(("train ten outputs on %s without any table"):format(loss), function()
      assert.equal("0", probe.run([[
        probe.plan_as_cuda()
        local g = gt.sequential { input_dim = 6, device = "cpu", gt.DenseMat { units = 10 } }
        g:step(gt.randn { 4, 6 }, gt.rand { 4, 10 }, { loss = ..., optimizer = gt.optim.sgd {} })
        print((select(2, probe.training_size(g))))]], loss))
    end)
  end

  it("pass over the constants and frozen weights between trained ones without a table, and leave them be", function()
    assert.equal("0\ttrue", probe.run [[
      probe.plan_as_cuda()
      local g = gt.sequential {
        input_dim = 60, device = "cpu",
        gt.DenseMat { units = 70, activation = "gelu" }, gt.DenseMat { units = 5, activation = "leaky_relu" },
        gt.DenseMat { units = 9 },
      }
      g:freeze(g:layer(2))
      local reference, x, y = g:clone { engine = "reference" }, gt.randn { 4, 60 }, gt.rand { 4, 9 }
      for _, model in ipairs { g, reference } do
        local optimizer = gt.optim.sgd { lr = 0.1, momentum = 0.5, weight_decay = 0.1, clip_norm = 0.5 }
        for _ = 1, 3 do model:step(x, y, { loss = "mse", optimizer = optimizer }) end
      end
      local _, wiring = probe.training_size(g)
      local tolerance = { rtol = 1e-4, atol = 1e-5 }
      print(wiring, g:matrices().param_values:allclose(reference:matrices().param_values, tolerance)
        and g:predict(x):allclose(reference:predict(x), tolerance))]])
  end)

  -- Gives the tasks and the words of wiring, once the model has been pruned and has trained as the reference does.
  local function size_when_pruned(model, fraction)
    local tasks, wiring, agrees = probe.run([[
      probe.plan_as_cuda()
      local function dense(units) return gt.DenseMat { units = units, activation = "tanh", initializer = "xavier" } end
      local g = gt.graph { device = "cpu" }
      g:output(]] .. model .. [[)
      for _, layer in ipairs(g:layers()) do
        if layer:names()[1] == "weights" then g:prune { fraction = tonumber((...)), layers = { layer } } end
      end
      local reference = g:clone { engine = "reference" }
      local x, y = gt.randn { 4, #g:inputs() }, gt.rand { 4, #g:outputs() }
      for _, each in ipairs { g, reference } do
        each:step(x, y, { loss = "mse", optimizer = gt.optim.sgd { lr = 0.1 } })
      end
      local tasks, wiring = probe.training_size(g)
      print(tasks, wiring, g:matrices().param_values:allclose(reference:matrices().param_values, { atol = 1e-5 }))]],
      tostring(fraction)):match "(%d+)\t(%d+)\t(%a+)"
    assert.equal("true", agrees)
    return tonumber(tasks), tonumber(wiring)
  end

  -- The kinds of the tasks that come before the loss.
  local function forward_tasks(model, loss)
    return probe.run(([[
      probe.plan_as_cuda()
      local g = %s
      for _, task in ipairs(g:plan { training = true, loss = %q, batch_size = 32 }) do
        if task.kind == "loss" then break end
        io.write(task.uniform and "uniform " or "", task.kind, ",")
      end]]):format(model, loss or "mse"))
  end

  it("run a pruned recurrence by the tasks of the whole one, which copy no weights", function()
    local expected = "load,load,gemm,map," .. ("spmm,gemm,map,"):rep(3) .. "gemm,map,"
    for _, fraction in ipairs { 0, 0.1, 0.5 } do
      assert.equal(expected, forward_tasks(('require "spec.support.pruning".recurrence(%g)'):format(fraction)))
    end
  end)

  it("keep a model with a skip connection dense under half density", function()
    assert.equal("load,load,gemm,map,spmm,gemm,map,gemm,map,", forward_tasks [[gt.graph { device = "cpu" }
      local function dense(units) return gt.DenseMat { units = units, activation = "relu" } end
      local x = g:input(30)
      g:output(dense(1)(dense(48)(gt.cat { dense(48)(x), x })))
      for number = 1, 3 do g:prune { fraction = 0.6, layers = { number } } end]])
  end)

  it("interpret nothing of a classifier that has lost all its inputs", function()
    assert.not_matches("interpret", forward_tasks([[gt.sequential {
        input_dim = 3, device = "cpu", gt.DenseMat { units = 5, activation = "relu" }, gt.DenseMat { units = 10 } }
      for input = 1, 3 do require "spec.support.pruning".cut(g, 1, input) end]], "cross_entropy"))
  end)

  it("keep a normalization's formulas when some of its outputs are unread, and only fill their gradients", function()
    local model = "dense(1)(gt.LayerNorm {}(dense(40)(g:input(12))))"
    assert.equal(size_when_pruned(model, 0) + 1, (size_when_pruned(model, 0.5)))
  end)

  it("plan a sum of squares alike, whether the other readers of its values come before it or after", function()
    local function size(body)
      return { size_when_pruned(([[(function(x)
        for i, node in ipairs(x) do x[i] = node:sin() end
        local function squares() return gt.dot(x, x) end
        local function layer() return dense(3) { table.unpack(x, 1, 20) }[1] end
        %s return { a + b } end)(dense(40)(g:input(12)))]]):format(body), 0) }
    end
    assert.same(size "local a, b = squares(), layer()", size "local b, a = layer(), squares()")
  end)

  it("are patched rather than planned again when a deep model is rewired", function()
    assert.equal("1", probe.run [[
      probe.plan_as_cuda()
      local g = gt.graph { device = "cpu" }
      local x = g:input(1000)
      for _ = 1, 16 do x = gt.SparseMat { units = 1000, fan_in = 1 }(x):tanh() + x end
      g:output(x):fit({ x = gt.randn { 16, 1000 }, y = gt.randn { 16, 1000 } }, {
        loss = "mse", batch_size = 4, progress = false, rewire = { method = "set", every = 1, stop = 1 },
      })
      print((require "gtrain.core".count_plans(g)))]])
  end)

  it("keep a pruned model dense for longer when normalizations lie between its layers", function()
    local _, plain = size_when_pruned("dense(100)(dense(200)(dense(400)(g:input(800))))", 0.96)
    local _, normalized = size_when_pruned(
      "dense(100)(gt.LayerNorm {}(dense(200)(gt.LayerNorm {}(dense(400)(g:input(800))))))", 0.96)
    local weights = 0.04 * (800 * 400 + 400 * 200 + 200 * 100)
    assert.is_true(plain > weights and normalized < weights, plain .. " and " .. normalized)
  end)

  for _, widths in ipairs { { 30, 64, 64, 1 }, { 2, 8, 1 }, { 20, 50, 30, 10 }, { 8, 16, 16, 16, 16, 2 } } do
    it(("train a pruned %s without further tables or tasks"):format(table.concat(widths, "-")), function()
      local report = probe.run("spec/faults/pruned_stacks.lua", 20, table.unpack(widths))
      assert.is_true((tonumber(report) or 0) >= 30, report)
    end)
  end
end)
