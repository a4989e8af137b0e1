-- Sparse training on Fashion-MNIST: after every epoch, each sparse layer drops its weakest connections and grows as
-- many new ones at random.
local gt = require "gtrain"

local small = arg[1] == "--small"
local epochs = tonumber(arg[small and 2 or 1] or small and 6 or 20)
assert(epochs and #arg <= (small and 2 or 1), "usage: gtrain [--device NAME] scripts/rewire.lua [--small] [EPOCHS]")
local train, test = gt.data.fashion_mnist()
if small then train = { x = train.x:rows(1, 2000), y = train.y:rows(1, 2000) } end

local sparse = {
  gt.SparseMat { units = 256, density = 0.1, activation = "relu" },
  gt.SparseMat { units = 128, density = 0.1, activation = "relu" },
}
local net = gt.sequential { input_dim = 784, sparse[1], sparse[2], gt.DenseMat { units = 10 } }

local function rewire(record)
  local started, moved = os.clock(), 0
  local fraction = 0.3 * (1 - record.epoch / epochs) -- none after the last epoch
  for _, layer in ipairs(sparse) do
    local pruned = net:prune { fraction = fraction, layers = { layer } }
    moved = moved + layer:grow(pruned)
  end
  net:compact()
  net:plan() -- the next epoch would do it; here it is timed
  print(("epoch %d: loss %.4f in %.2f s; moved %d of %d parameters and planned in %.0f ms; graph %d kB; %d kernels")
    :format(record.epoch, record.loss, record.seconds, moved, net:stats().params, 1000 * (os.clock() - started),
      net:size().bytes // 1000, gt.device_info().kernels_built))
end

net:fit(train, {
  loss = "cross_entropy",
  epochs = epochs,
  batch_size = 128,
  optimizer = gt.optim.adam { lr = 3e-3, schedule = "cosine" },
  on_epoch = rewire,
  progress = false,
})
print(("test accuracy on %s: %.4f"):format(gt.device(), net:evaluate(test).accuracy))
