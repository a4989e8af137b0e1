-- The forms that CUDA keeps for models with many tasks: stitched kernels, pipelined GEMMs, tiles of batched GEMMs
-- and convolutions on the tensor cores.
local engines = require "spec.support.engines"
local gt = require "gtrain"
local moves = require "spec.support.moves"
local networks = require "spec.support.networks"
local random = require "spec.support.random_graphs"
local random_networks = require "spec.support.random_networks"
local support = require "spec.support"

-- Two full batches and a short one.
local function case_of(g, batch_size)
  local rows = 2 * batch_size + 4
  return { graph = g, x = gt.randn { rows, #g:inputs() }, y = gt.randn { rows, #g:outputs() } + 1 }
end

local function entry(name, batch_size, build, ...)
  local arguments = { ... }
  return { name, function() return case_of(build(table.unpack(arguments)), batch_size) end, batch_size }
end

local function pooling()
  return gt.sequential {
    input_shape = { 2, 8, 8 }, device = "cpu",
    gt.Conv2d { filters = 3, size = 3, padding = 1, bias = false }, gt.BatchNorm {}, gt.MaxPool2d { size = 4 },
    gt.Dropout { rate = 0.2 }, gt.DenseMat { units = 5 },
  }
end

-- Sums of two varying factors, of which step i has the first i.
local function causal_mixing(steps)
  local g, mixed = gt.graph { device = "cpu" }, {}
  local shares, values = g:input(steps * steps), g:input(steps * steps)
  for i = 1, steps do
    for d = 1, steps do
      local terms = {}
      for j = 1, i do terms[j] = shares[(i - 1) * steps + j] * values[(j - 1) * steps + d] end
      mixed[#mixed + 1] = gt.sum(terms):tanh()
    end
  end
  return g:output(gt.DenseMat { units = 1 }(mixed))
end

describe("small networks with many tasks #unsanitized", function()
  moves.on_each_device({
    entry("train an LSTM on an even batch", 10, networks.recurrent, gt.LSTM, 5, 10),
    entry("train a GRU on an odd batch", 7, networks.recurrent, gt.GRU, 5, 11),
    entry("train a transformer", 4, networks.transformer, 10, 12),
    entry("train batch norm", 12, networks.residual, 5, { 3, 5 }),
    entry("train batch norm over seven blocks, and pooling", 100, pooling),
  }, function(case, device, given)
    local options = { device = device, schedule = "steps" }
    moves.assert_alike(case, { engine = "reference", device = "cpu" }, options, given[3], 2e-4)
  end, "opencl")
end)

describe("random networks #unsanitized", function()
  support.each_device(function(device)
    for seed = 1, device:find "^cuda" and #random_networks.BLOCKS * random.ROUNDS or 0 do
      local block = random_networks.BLOCKS[seed % #random_networks.BLOCKS + 1]
      it(("train in stitches, for seed %d with the block %s"):format(seed, block), function()
        engines.assert_trains_in_steps(random_networks.make(seed, { block = block }), device)
      end)
    end
  end)
end)

-- The scalar graph is too slow an oracle here, so the CPU's own kernels serve.
describe("larger networks #unsanitized", function()
  local function check(precision, tolerance)
    return function(case, device, given)
      local options = { device = device, schedule = "steps", precision = precision }
      moves.assert_alike(case, { device = "cpu" }, options, given[3], tolerance)
    end
  end

  moves.on_each_device({
    entry("share an LSTM's depth among a cluster's blocks", 50, networks.recurrent, gt.LSTM, 6, 130),
    entry("train attention in small tiles", 12, networks.transformer, 41, 44),
    entry("train attention in large tiles", 276, networks.transformer, 70, 72),
    entry("train batch norm whose values overflow shared memory", 128, networks.residual, 30, { 16 }),
    entry("carry many rows through a derivative's narrow layers", 1030, networks.physics_informed, 8, 19),
    { "keep an infinity from the sums that a mask spares", function()
      local case = case_of(causal_mixing(40), 8)
      case.x:set(3, #case.graph:inputs() - 40, math.huge)
      case.lr = 0.001
      return case
    end, 8 },
  }, check("f32", 2e-4), "cpu", "opencl")

  moves.on_each_device({
    entry("train convolutions in bf16", 20, networks.residual, 11, { 16, 35, 70 }),
    entry("train attention in bf16", 72, networks.transformer, 150, 136),
  }, check("bf16", 3e-2), "cpu", "opencl")
end)
