-- A convolutional network on Fashion-MNIST. Its layers only add scalar nodes; the plan shows the products found there.
local gt = require "gtrain"

local small = arg[1] == "--small"
assert(#arg == (small and 1 or 0), "usage: gtrain [--device NAME] scripts/convnet.lua [--small]")
local train, test = gt.data.fashion_mnist()
if small then
  train = { x = train.x:rows(1, 2000), y = train.y:rows(1, 2000) }
  test = { x = test.x:rows(1, 500), y = test.y:rows(1, 500) }
end

local net = gt.sequential {
  input_shape = { 1, 28, 28 },
  gt.Conv2d { filters = 16, size = 3, padding = 1, activation = "relu" },
  gt.MaxPool2d { size = 2 },
  gt.Conv2d { filters = 32, size = 3, padding = 1, activation = "relu" },
  gt.MaxPool2d { size = 2 },
  gt.DenseMat { units = 128, activation = "relu" },
  gt.DenseMat { units = 10 },
}
print(net:summary())
print(net:plan())
net:fit(train, {
  loss = "cross_entropy",
  epochs = small and 2 or 15,
  batch_size = 128,
  optimizer = gt.optim.adam { lr = 1e-3, schedule = "cosine" },
})
print(("test accuracy on %s: %.4f"):format(gt.device(), net:evaluate(test).accuracy))
