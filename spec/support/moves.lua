-- Checks that training moves a model's parameters as it does under an oracle, and by the same bits twice.
local assert = require "luassert"
local busted = require "busted"
local gt = require "gtrain"
local support = require "spec.support"

local moves = {}

-- By name, how far training moved each of the layers' tensors.
local function train(case, options, batch_size)
  local g <close> = case.graph:clone(options)
  gt.seed(3)
  local history = g:fit(case, {
    loss = case.loss or "mse", epochs = case.epochs or 1, batch_size = batch_size, progress = false,
    optimizer = gt.optim.sgd { lr = case.lr or 0.2, momentum = 0.5, clip_norm = case.clip_norm },
  })
  local moved = { loss = gt.tensor { history[#history].loss } }
  for i, layer in ipairs(g:layers()) do
    for _, name in ipairs(layer:names()) do
      moved[("%s of layer %d"):format(name, i)] = layer:get(name) - case.graph:layer(i):get(name)
    end
  end
  return moved
end

function moves.assert_alike(case, oracle, options, batch_size, tolerance)
  case.expected = case.expected or train(case, oracle, batch_size)
  local actual, again = train(case, options, batch_size), train(case, options, batch_size)
  for name, expected in pairs(case.expected) do
    local distance = (actual[name] - expected):norm()
    support.assert_close({ [name] = 0 }, { [name] = distance }, { atol = tolerance * expected:norm() })
    assert.equal(0, (actual[name] - again[name]):norm())
  end
end

-- Each case is built, and its oracle run, once for all devices but the kinds that follow.
function moves.on_each_device(cases, check, ...)
  local built, is_left_out = {}, {}
  for _, kind in ipairs { ... } do is_left_out[kind] = true end
  support.each_device(function(device)
    for i, entry in ipairs(is_left_out[device:match "^[^:]+"] and {} or cases) do
      busted.it(entry[1], function()
        gt.seed(i)
        built[i] = built[i] or entry[2]()
        check(built[i], device, entry)
      end)
    end
  end)
end

return moves
