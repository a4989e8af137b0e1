-- Trains 784-256-128-10 on Fashion-MNIST, on a GPU where there is one.
local gt = require "gtrain"

local train, test = gt.data.fashion_mnist()
local net = gt.sequential {
  input_dim = 784,
  gt.DenseMat { units = 256, activation = "relu" },
  gt.DenseMat { units = 128, activation = "relu" },
  gt.DenseMat { units = 10 },
}
print(net:summary())
net:fit(train, {
  loss = "cross_entropy",
  epochs = 15,
  batch_size = 128,
  optimizer = gt.optim.adam { lr = 1e-3, schedule = "cosine" },
})
print(("test accuracy on %s: %.4f"):format(gt.device(), net:evaluate(test).accuracy))
