-- The CPU's choice of kernels and threads, which a process makes once.
local gt = require "gtrain"
local probe = require "spec.faults.probe"
local support = require "spec.support"

local function describe_cpu(environment)
  return support.run({ "-e", "print(require 'gtrain'.device_info 'cpu'.description)" }, nil, environment)
end

describe("the CPU's kernels", function()
  local flags = (support.read_file "/proc/cpuinfo":match "\nflags%s*:([^\n]*)" or "") .. " "
  local present = { avx512 = flags:find " avx512bw ", avx2 = flags:find " avx2 ", portable = true }

  it("are the widest that the processor has", function()
    local best = present.avx512 and "avx512" or present.avx2 and "avx2" or "portable"
    assert.matches(best .. " kernels", (describe_cpu { GTRAIN_CPU_KERNELS = "" }))
  end)

  for _, name in ipairs { "avx512", "avx2", "portable" } do
    if not present[name] then
      pending(name .. " (not on this processor)")
      it(name .. " are refused", function()
        assert.matches(name .. ", which this processor lacks", (describe_cpu { GTRAIN_CPU_KERNELS = name }))
      end)
    elseif not gt.device_info "cpu".description:find(name) then
      it(name .. " pass the specs of kernels" .. (name == "portable" and " #unsanitized" or ""), function()
        local environment = { GTRAIN_CPU_KERNELS = name, GTRAIN_THREADS = 3 }
        assert.equal(("3 threads, %s kernels\n"):format(name), (describe_cpu(environment)))
        local runner = 'require "busted.runner" { standalone = false }'
        local output, status = support.run({ "-", "spec/backend/cpu_kernels_spec.lua" }, runner, environment)
        assert.equal(0, status, output)
      end)
    end
  end

  it("must have a known name", function()
    assert.matches("GTRAIN_CPU_KERNELS is 'sse'; expected avx512,", (describe_cpu { GTRAIN_CPU_KERNELS = "sse" }))
  end)
end)

describe("the CPU's threads", function()
  it("follow GTRAIN_THREADS, and otherwise OMP_NUM_THREADS", function()
    assert.matches("^5 threads,", (describe_cpu { GTRAIN_THREADS = 5, OMP_NUM_THREADS = 1 }))
    assert.matches("^1 thread,", (describe_cpu { GTRAIN_THREADS = "", OMP_NUM_THREADS = 1 }))
  end)

  it("are as many whatever OpenMP's variables say about binding", function()
    local expected = describe_cpu {}
    for name, value in pairs { OMP_PLACES = "cores", OMP_PROC_BIND = "true", GOMP_CPU_AFFINITY = "0" } do
      assert.equal(expected, (describe_cpu { [name] = value }))
    end
  end)

  it("start again in the child of a fork, and give the same results there", function()
    local output = probe.output("GTRAIN_THREADS=3 " .. probe.command [[
      local function work()
        gt.seed(1)
        local x = gt.randn { 1200, 1000 }
        local sum = x:matmul(gt.ones { 1000, 64 }):sum()
        print(sum, io.open "/proc/self/status":read "a":match "Threads:%s*(%d+)")
      end
      work()
      print(probe.in_child(work))]])
    local parent, child = output:match "^([^\n]*\t5)\n([^\n]*)\ntrue$"
    assert.is_string(parent, output)
    assert.equal(parent, child)
  end)

  it("fill every element of a large tensor as one thread does", function()
    local function sums(threads)
      local code = 'local gt = require "gtrain" gt.seed(1) print(gt.rand(1100003):sum(), gt.randn(1100003):sum())'
      return (support.run({ "-e", code }, nil, { GTRAIN_THREADS = threads }))
    end
    assert.matches("^5%d+%.%d+\t", sums(1))
    assert.equal(sums(1), sums(7))
  end)

  it("keep to GTRAIN_THREADS while filling a large tensor", function()
    local code = [[require "gtrain".randn(3e6) print(io.open "/proc/self/status":read "a":match "Threads:%s*(%d+)")]]
    local environment = { GTRAIN_THREADS = 1, OMP_NUM_THREADS = 4, GTRAIN_DEVICE = "cpu" }
    assert.equal("1\n", (support.run({ "-e", code }, nil, environment)))
  end)

  it("must be a sensible number", function()
    for _, count in ipairs { "0", "-2", "257", "2.5", "many" } do
      local output = describe_cpu { GTRAIN_THREADS = count }
      assert.matches(("GTRAIN_THREADS is '%s'; expected a whole number from 1 to 256"):format(count), output, 1, true)
    end
  end)

  -- Each model is large enough to be shared out, and in its own way.
  local TRAINING = [[
    local gt = require "gtrain"
    local function dense(units) return gt.DenseMat { units = units, activation = "tanh" } end
    local function train(batch_size, layers, fraction)
      gt.seed(1)
      local g = gt.sequential(layers)
      if fraction then g:prune { fraction = fraction } end
      local rows = 2 * batch_size + batch_size // 3
      local data = { x = gt.randn { rows, #g:inputs() }, y = gt.randn { rows, #g:outputs() } }
      local optimizer = gt.optim.adam { clip_norm = 0.1 }
      local history = g:fit(data, { loss = "mse", batch_size = batch_size, optimizer = optimizer, progress = false })
      local columns = data.x:transpose():rows(1, math.min(#g:inputs(), 301))
      for _, values in ipairs { g:matrices().param_values, g:predict(data.x), columns:matmul(columns:transpose()) } do
        local hash, shape = 0, values:shape()
        for _, value in ipairs(values:reshape(shape[1] * (shape[2] or 1)):totable()) do
          hash = hash * 31 + string.unpack("i4", string.pack("f", value))
        end
        print(("%a"):format(history[1].loss), hash)
      end
    end
    for _, batch_size in ipairs { 1, 9, 100 } do
      train(batch_size, { input_dim = 301, dense(403), dense(90), dense(7) })
    end
    train(64, { input_dim = 200, dense(300), dense(50) }, 0.5)
    train(9000, { input_dim = 5, dense(20), gt.Dropout { rate = 0.1 }, dense(3) })
    for _, batch_size in ipairs { 20, 300 } do
      train(batch_size, { input_dim = 100, gt.SparseMat { units = 2000, fan_in = 9, activation = "gelu" },
        gt.SparseMat { units = 1001, fan_in = 30 } })
    end
    train(40, { input_shape = { 2, 12, 12 }, gt.Conv2d { filters = 20, size = 3, padding = 1, activation = "relu" },
      gt.MaxPool2d { size = 3 }, gt.BatchNorm {}, gt.Conv2d { filters = 30, size = 3, padding = 1 }, dense(4) })
    train(21, { input_shape = { 8, 20, 20 }, gt.Conv2d { filters = 9, size = 3, padding = 1, activation = "tanh" },
      gt.Conv2d { filters = 12, size = 3, stride = 2 } })
    train(50, { input_shape = { 3, 40 }, gt.LSTM { units = 70 }, gt.LSTM { units = 70 } })
    train(12, { input_shape = { 40, 64 }, gt.SelfAttention { heads = 4, causal = true }, gt.LayerNorm {} })
  ]]

  it("change no bit of a result #unsanitized", function()
    local function train(threads)
      local output, status = support.run({ "--device", "cpu", "-" }, TRAINING, { GTRAIN_THREADS = threads })
      assert.equal(0, status, output)
      return output
    end
    local alone = train(1)
    assert.equal(alone, train(3))
    assert.equal(alone, train(16))
  end)
end)
