-- On CUDA, a run that is planned to be very long gets kernels with irregular wiring built in. A run that is resumed,
-- or goes on for longer than was planned, changes kernels halfway, so both kinds must give the same bits.
local gt = require "gtrain"
local networks = require "spec.random_networks"
local probe = require "spec.faults.probe"
local random = require "spec.random_graphs"
local support = require "spec.support"

local function skipping(fraction)
  gt.seed(1)
  local g = gt.graph { device = "cpu" }
  local x = g:input(30)
  local hidden = gt.LayerNorm {}(gt.DenseMat { units = 48, activation = "gelu" }(x))
  hidden = gt.DenseMat { units = 70, activation = "tanh" }(hidden)
  hidden = gt.DenseMat { units = 20, activation = "silu" }(table.move(x, 1, #x, #hidden + 1, hidden))
  g:output(gt.DenseMat { units = 3 }(hidden))
  g:prune { fraction = fraction }
  return { graph = g, x = gt.randn { 45, 30 }, y = gt.rand { 45, 3 } }
end

local CASES = { { "pruned layers with a skip", skipping, 0.85 } }
for seed = 1, random.ROUNDS do
  CASES[#CASES + 1] = { "tangle " .. seed, random.tangle, seed }
  CASES[#CASES + 1] = { "network " .. seed, function()
    return networks.make(seed, { block = networks.BLOCKS[seed % #networks.BLOCKS + 1], widest = 16 })
  end }
end

local function train_three_epochs(case, options, planned_epochs)
  local g <close> = case.graph:clone(options)
  gt.seed(3)
  local history = g:fit(case, {
    loss = case.loss or "mse", epochs = planned_epochs, batch_size = #case.x // 2 + 1, progress = false,
    optimizer = gt.optim.adam { lr = 0.01, weight_decay = 0.1 }, on_epoch = function(record) return record.epoch < 3 end,
  })
  return { history[3].loss, g:matrices().param_values:totable() }
end

describe("a run that is planned to be very long", function()
  support.each_device(function(device)
    for _, schedule in ipairs { "tile", "resident" } do
      for _, row in ipairs(CASES) do
        it(("gives the bits of a short one for %s, under %s"):format(row[1], schedule), function()
          local case, options = row[2](row[3]), { device = device, schedule = schedule }
          assert.same(train_three_epochs(case, options, 3), train_three_epochs(case, options, math.maxinteger))
        end)
      end
    end
  end)

  -- Gives how many of its fused kernels read a listing, and how many there are.
  local function count_kernels(epochs, edits)
    local folder = support.temporary_folder()
    local command = probe.command([[
      probe.plan_as_cuda()
      local epochs, edits = tonumber((...)), tonumber((select(2, ...)))
      local g = gt.graph { device = "cpu" }
      local x = g:input(12)
      for _ = 1, 3 do table.move(gt.SparseMat { units = 8, fan_in = 5, activation = "tanh" }(x), 1, 8, #x + 1, x) end
      g:output { table.unpack(x, #x - 7) }
      g:fit({ x = gt.randn { 800, 12 }, y = gt.rand { 800, 8 } }, {
        loss = "mse", epochs = epochs, batch_size = 8, progress = false,
        on_epoch = function(record)
          if record.epoch <= edits then g:prune { fraction = 0.05 } end
          return record.epoch <= edits
        end,
      })]], epochs, edits)
    probe.output(("GTRAIN_KERNEL_DIR=%s %s"):format(support.quote(folder), command))
    local function count(text)
      return tonumber(probe.output(("grep -lF '%s' %s/*.cu | wc -l"):format(text, support.quote(folder))))
    end
    return { count "gt_task_of_stage(block, 0)", count "kernels/resident.cu" }
  end

  it("has its tasks built in from 100,000 steps on", function()
    assert.same({ 1, 1 }, count_kernels(999, 0))
    assert.same({ 0, 1 }, count_kernels(1000, 0))
  end)

  it("reads a listing again once it has edited its graph, so that further edits compile nothing", function()
    assert.same({ 1, 2 }, count_kernels(100000, 3))
  end)

  it("tells a schedule the most steps that an integer holds, when it plans more", function()
    local g <close> = gt.sequential { input_dim = 1, device = "cpu", gt.DenseMat { units = 1 } }
    local told
    g:fit({ x = { 1, 2 }, y = { 1, 2 } }, {
      loss = "mse", epochs = math.maxinteger, batch_size = 1, progress = false, on_epoch = function() return false end,
      optimizer = gt.optim.sgd { schedule = function(_, total) told = total return 1 end },
    })
    assert.equal(math.maxinteger, told)
  end)
end)
