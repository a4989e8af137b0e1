-- Trains 784-256-128-10 on Fashion-MNIST, removes 90% of its weights from the graph, and trains what is left.
local gt = require "gtrain"

local small = arg[1] == "--small"
assert(#arg == (small and 1 or 0), "usage: gtrain [--device NAME] scripts/prune.lua [--small]")
local train, test = gt.data.fashion_mnist()
if small then train = { x = train.x:rows(1, 3000), y = train.y:rows(1, 3000) } end

local net = gt.sequential {
  input_dim = 784,
  gt.DenseMat { units = 256, activation = "relu" },
  gt.DenseMat { units = 128, activation = "relu" },
  gt.DenseMat { units = 10 },
}

local function fit(epochs, lr)
  local optimizer = gt.optim.adam { lr = lr, schedule = "cosine" }
  net:fit(train, { loss = "cross_entropy", epochs = epochs, batch_size = 128, optimizer = optimizer })
end

local function report(stage)
  local stats, accuracy = net:stats(), net:evaluate(test).accuracy
  print(("%s: %d parameters, %d nodes, test accuracy %.4f"):format(stage, stats.params, stats.nodes, accuracy))
end

fit(small and 3 or 15, 1e-3)
report "dense"
net:prune { fraction = 0.9 }
report "pruned"
fit(small and 3 or 10, 3e-3) -- fewer weights can take longer steps
report("retrained on " .. gt.device())
print(net:plan())
