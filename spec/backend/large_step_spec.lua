-- The forms that a GPU keeps for large or rounded steps. Each must move the parameters as its oracle does.
local gt = require "gtrain"
local moves = require "spec.support.moves"
local pruning = require "spec.support.pruning"
local support = require "spec.support"

local REFERENCE = { engine = "reference", device = "cpu" }

local function regression(g, rows)
  return { graph = g, x = gt.randn { rows, #g:inputs() }, y = gt.randn { rows, #g:outputs() } + 1 }
end

local function stack(widths, rows, settings)
  local layers = { input_dim = widths[1], device = "cpu" }
  for i = 2, #widths do
    local layer = { units = widths[i], initializer = "xavier", activation = i < #widths and "tanh" or nil }
    for key, value in pairs(settings or {}) do layer[key] = value end
    layers[i - 1] = ((layer.fan_in or layer.edges) and gt.SparseMat or gt.DenseMat)(layer)
  end
  return regression(gt.sequential(layers), rows)
end

describe("large sparse steps #unsanitized", function()
  moves.on_each_device({
    { "train, with an odd last batch", function() return stack({ 300, 650, 600 }, 531, { fan_in = 41 }) end, 272 },
    { "read more sources than a block holds", function() return stack({ 8000, 700 }, 100, { fan_in = 101 }) end, 100 },
    { "take units of very different fan-in", function()
      local edges = {}
      for unit = 1, 900 do
        for n = 1, math.min(700, 9000 // unit) * (unit % 50 > 0 and 1 or 0) do
          edges[#edges + 1] = { (unit * 31 + n * 7) % 3000 + 1, unit }
        end
      end
      return stack({ 3000, 900 }, 250, { edges = edges })
    end, 250 },
    { "keep an infinity in a branch not taken out of the gradients", function()
      local g = gt.graph { device = "cpu" }
      local x = g:input(600)
      local y, is_small = gt.SparseMat { units = 600, fan_in = 41 }(x), gt.less(x[1], 1e30)
      for i, unit in ipairs(y) do y[i] = gt.select(is_small, unit, 0) end
      local case = regression(g:output(y), 256)
      case.x:set(77, 1, math.huge)
      return case
    end, 256 },
  }, function(case, device, entry)
    moves.assert_alike(case, REFERENCE, { device = device, schedule = "steps" }, entry[3], 2e-4)
  end)
end)

describe("narrow layers in bf16 #unsanitized", function()
  local function mish(z) return z * z:softplus():tanh() end

  moves.on_each_device({
    { "train, with a short last batch", function() return stack({ 32, 64, 64, 3 }, 700) end, 300 },
    { "train what pruning leaves", function() return pruning.fray(stack({ 29, 64, 40, 3 }, 700), 0.6) end, 300 },
    { "take many rounds of rows", function() return stack({ 4, 9, 1 }, 50001) end, 40000 },
    { "take any width and formula", function() return stack({ 7, 17, 100, 33 }, 300, { activation = mish }) end, 150 },
    { "take sines", function() return stack({ 7, 40, 24, 3 }, 300, { activation = "sin" }) end, 150 },
    { "classify, with dropout and a frozen layer", function()
      local case = regression(gt.sequential {
        input_dim = 12, device = "cpu",
        gt.DenseMat { units = 24, activation = "tanh" }, gt.Dropout { rate = 0.25 },
        gt.DenseMat { units = 40, activation = "gelu", bias = false }, gt.DenseMat { units = 10 },
      }, 400)
      case.graph:freeze(case.graph:layer(3))
      case.y, case.loss, case.clip_norm = case.x:columns(1, 10):argmax(), "cross_entropy", 0.5
      return case
    end, 200 },
    { "share weights and skip layers", function()
      local g = gt.graph { device = "cpu" }
      local block = gt.DenseMat { units = 20, activation = "tanh", initializer = "xavier" }
      local x = g:input(20)
      local h = x
      for _ = 1, 2 do
        local change = block(h)
        for i, node in ipairs(change) do change[i] = node * h[i]:sin() + h[i] end
        h = change
      end
      g:output(gt.DenseMat { units = 2, initializer = "xavier" }(table.move(x, 1, 5, 21, h)))
      local case = regression(g, 300)
      case.lr = 0.02
      return case
    end, 150 },
    { "learn their activation's slopes, and are pruned", function()
      local swish = gt.layer { name = "swish", call = function(self, x)
        local y = {}
        for i, slope in ipairs(self:param("slopes", { #x }, 0.7)) do y[i] = x[i] * (x[i] * slope):sigmoid() end
        return y
      end }
      local g = gt.sequential {
        input_dim = 9, device = "cpu",
        gt.DenseMat { units = 24, activation = "tanh" }, gt.DenseMat { units = 19 }, swish,
        gt.DenseMat { units = 11, initializer = "xavier" },
      }
      g:prune { fraction = 0.1, layers = { g:layer(1) } }
      return regression(g, 300)
    end, 150 },
  }, function(case, device, entry)
    moves.assert_alike(case, REFERENCE, { device = device, schedule = "tile", precision = "bf16" }, entry[3], 2e-2)
  end)
end)

-- The scalar graph is too slow an oracle here, so the CPU's own kernels serve.
describe("wide layers #unsanitized", function()
  local function wide(widths)
    return function()
      local case = stack(widths, 2 * 384 + 261)
      case.lr = 20
      return case
    end
  end

  moves.on_each_device({
    { "train in bf16", wide { 256, 392, 400, 352 }, "bf16", 2e-2 },
    { "train in bf16 at odd widths", wide { 251, 397, 353 }, "bf16", 2e-2 },
    { "train what pruning leaves in bf16", function()
      return pruning.fray(wide { 251, 397, 400, 353 }(), 0.5)
    end, "bf16", 2e-2 },
    { "train what pruning leaves in tf32, with clipping", function()
      local case = pruning.fray(wide { 256, 392, 352 }(), 0.5)
      case.clip_norm = 0.01
      return case
    end, "tf32", 3e-3 },
    { "train in tf32", wide { 256, 392, 352 }, "tf32", 3e-3 },
    { "train a frozen matrix's bias, when just as many weights are frozen elsewhere", function()
      local case, frozen = stack({ 8, 256, 256, 4 }, 768), {}
      local first, second = case.graph:layer(1), case.graph:layer(2)
      for unit = 1, 256 do
        frozen[#frozen + 1] = first:node("weights", 1, unit)
        for source = 1, 256 do frozen[#frozen + 1] = second:node("weights", source, unit) end
      end
      case.graph:freeze(frozen)
      return case
    end, "tf32", 3e-3, 512 },
    { "train in bf16 where other steps read a layer's values too", function()
      local g = gt.graph { device = "cpu" }
      local function layer(units, activation)
        return gt.DenseMat { units = units, activation = activation, initializer = "xavier" }
      end
      local first = layer(288, "tanh")(g:input(280))
      local h = gt.Dropout { rate = 0.2 }(layer(288, "gelu")(first))
      for i, node in ipairs(h) do h[i] = node + first[i] end
      local case = regression(g:output(layer(285)(table.move(first, 1, 7, #h + 1, h))), 1024)
      case.lr = 5
      return case
    end, "bf16", 2e-2, 512 },
  }, function(case, device, entry)
    local options = { device = device, schedule = "steps", precision = entry[3] }
    moves.assert_alike(case, { device = "cpu" }, options, entry[5] or 384, entry[4])
  end, "cpu")
end)

-- On CUDA only programs too large for any fused kernel let their activations share memory.
describe("deep models, whose activations share memory, #unsanitized", function()
  local function deep(width, depth, rows, make_layer)
    return function()
      local g = gt.graph { device = "cpu" }
      local h = g:input(width)
      for _ = 1, depth do h = h + 0.02 * make_layer()(h) end -- at 0.1, depth magnifies rounding 20 times
      return regression(g:output(h), rows)
    end
  end
  local shared
  local function dense()
    shared = shared or gt.DenseMat { units = 200, activation = "tanh", initializer = "xavier" }
    return shared
  end
  local function sparse() return gt.SparseMat { units = 600, fan_in = 41, activation = "tanh" } end

  support.each_device(function(device)
    local cases = {
      { "train in bf16", deep(200, 170, 768, dense), "bf16", 3e-2 },
      { "train in tf32", deep(200, 170, 768, dense), "tf32", 5e-3 },
      { "train when sparse", deep(600, 60, 272, sparse), "f32", 1e-3 },
    }
    for _, entry in ipairs(device:find "^cuda" and cases or {}) do
      it(entry[1], function()
        gt.seed(1)
        shared = nil
        local case, options = entry[2](), { device = device, schedule = "steps", precision = entry[3] }
        moves.assert_alike(case, { device = "cpu" }, options, #case.x, entry[4])
        local g <close>, expected = case.graph:clone(options), case.graph:predict(case.x)
        assert.is_true((g:predict(case.x):to "cpu" - expected):norm() < entry[4] * expected:norm())
      end)
    end
  end)
end)
