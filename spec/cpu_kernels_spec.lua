-- The CPU's kernels at the edges of their vectors, tiles and blocks. cpu_spec.lua runs this file again for
-- the other instruction sets.
local engines = require "spec.engines"
local gt = require "gtrain"
local networks = require "spec.random_networks"
local random = require "spec.random_graphs"
local support = require "spec.support"

local INF, NAN = math.huge, 0 / 0

local function unary(name, engine)
  local g = gt.graph { device = "cpu", engine = engine }
  local x = g:input(1)[1]
  return g:output { x[name](x) }
end

local function last_place(value)
  return 2.0 ^ math.max(math.floor(math.log(math.abs(value), 2)) - 23, -149)
end

describe("a vectorised function", function()
  local points = { 0, -0.0, INF, -INF, NAN, 88.72, 88.73, -87.4, -103.9, -104.1, 1e6, 1.00001e6, 3.4e38, -3.4e38 }
  for exponent = -149, 127, 0.37 do
    table.move({ 2 ^ exponent, -2 ^ exponent }, 1, 2, #points + 1, points)
  end
  for x = -105, 90, 0.173 do points[#points + 1] = x end
  for x = -4.5, 4.5, 0.0031 do points[#points + 1] = x end
  for quarter = 1, 200 do points[#points + 1] = quarter ^ 2.5 // 1 * math.pi / 2 end
  local x = gt.tensor(points)

  for _, name in ipairs { "exp", "log", "tanh", "sigmoid", "softplus", "erf", "sin", "cos" } do
    it(name .. " is within 3 units in the last place of the C library's double", function()
      local expected, actual = unary(name, "reference"):predict(x), unary(name, "lifted"):predict(x)
      for i = 1, #x do
        local want, got = expected:get(i, 1), actual:get(i, 1)
        -- Where exp overflows, a sigmoid in float32 gives 0 for a subnormal number.
        local margin = name == "sigmoid" and want < 2 ^ -126 and 2 ^ -126 or 3 * last_place(want)
        local close = want == got or (want ~= want and got ~= got)
          or (math.abs(want) < INF and want ~= 0 and math.abs(got - want) <= margin)
        if not close then error(("%s(%.9g) is %.9g, not %.9g"):format(name, x[i], got, want)) end
      end
    end)
  end

  it("has the right slope at large angles and their small neighbours", function()
    local angles = gt.tensor { 0.5, 3e7, -2, -1e30, 999999, 7 }
    for name, slope in pairs { sin = math.cos, cos = function(a) return -math.sin(a) end } do
      local g = unary(name)
      local _, gradients = g:trace(angles, gt.zeros(#angles), gt.loss.custom(function(_, y) return y[1] end))
      support.assert_close(angles:map(slope) / #angles, gradients[g:inputs()[1]:id()])
    end
  end)
end)

describe("matmul", function()
  for _, shape in ipairs {
    { 1, 1, 1 }, { 1, 70, 150 }, { 101, 37, 1 }, { 7, 1, 9 }, { 13, 257, 31 }, { 23, 515, 145 }, { 197, 19, 530 },
    { 400, 300, 47 },
  } do
    local rows, depth, columns = table.unpack(shape)
    it(("is exact on whole numbers, for %d x %d x %d"):format(rows, depth, columns), function()
      local function whole(value) return value * 9 // 1 - 4 end
      local a, b = gt.rand { rows, depth }:map(whole), gt.rand { depth, columns }:map(whole)
      local left, right = a:totable(), b:transpose():totable()
      local expected = random.list(rows, function(i)
        return random.list(columns, function(j)
          local row, column, total = left[i], right[j], 0
          for k = 1, depth do total = total + row[k] * column[k] end
          return total
        end)
      end)
      support.assert_close(expected, a:matmul(b), { rtol = 0, atol = 0 })
    end)
  end
end)

local function case_of(rows, layers)
  gt.seed(rows)
  layers.device = "cpu"
  local g = gt.sequential(layers)
  return { graph = g, x = gt.randn { rows, #g:inputs() }, y = gt.randn { rows, #g:outputs() } }
end

local function assert_lifted_agrees(case)
  local reference <close> = case.graph:clone { engine = "reference" }
  engines.assert_same_measures("lifted", engines.measure(reference, case), engines.measure(case.graph, case))
end

local function dense(units) return gt.DenseMat { units = units, activation = "tanh" } end

local function sparse(units, fan_in) return gt.SparseMat { units = units, fan_in = fan_in, activation = "tanh" } end

describe("the lifted engine agrees with the reference", function()
  for _, rows in ipairs { 1, 2, 3, 8, 15, 16, 24, 33, 100, 257, 1030 } do
    it(("on odd widths and %d rows"):format(rows), function()
      assert_lifted_agrees(case_of(rows, { input_dim = 19, dense(17), dense(43), dense(5), dense(1) }))
    end)

    it(("on sparse layers and %d rows"):format(rows), function()
      assert_lifted_agrees(case_of(rows, { input_dim = 50, sparse(61, 5), sparse(45, 2), sparse(9, 7) }))
    end)
  end

  for _, rows in ipairs { 1, 70 } do
    it(("on a layer too large for the cache and %d rows"):format(rows), function()
      assert_lifted_agrees(case_of(rows, { input_dim = 3, dense(270), dense(205) }))
    end)

    it(("on convolutions and %d rows"):format(rows), function()
      assert_lifted_agrees(case_of(rows, {
        input_shape = { 2, 9, 9 },
        gt.Conv2d { filters = 19, size = 3, padding = 1, activation = "tanh" },
        gt.MaxPool2d { size = 4 },
        gt.Conv2d { filters = 5, size = 2, padding = 1 },
      }))
    end)
  end

  it("on more tiles than there are groups of them", function()
    assert_lifted_agrees(case_of(70001, { input_dim = 2, dense(5), gt.Dropout { rate = 0.5 }, dense(1) }))
  end)

  for seed, block in ipairs(networks.BLOCKS) do
    it("on a network with the block " .. block, function()
      engines.assert_agree(networks.make(100 + seed, { block = block }), "cpu")
    end)
  end

  for seed = 101, 110 do
    it("on tangle " .. seed, function() engines.assert_agree(random.tangle(seed), "cpu") end)
  end

  it("on training a pruned model", function()
    local case = case_of(41, { input_dim = 30, dense(40), dense(20) })
    case.graph:prune { fraction = 0.6 }
    engines.assert_train_alike(case, "cpu")
  end)
end)

describe("rows that only fill a vector", function()
  it("add nothing to a gradient, even where their values are not finite", function()
    local net = gt.sequential { input_dim = 9, device = "cpu", gt.DenseMat { units = 9 } }
    local x = gt.ones { 5, 9 }
    x:set(5, 1, INF)
    net:backward(x, gt.zeros { 5, 9 }, gt.loss.custom(function(_, y) return gt.sum(y) end))
    local gradient = net:layer(1):grad "weights"
    assert.equal(INF, gradient:get(1, 1))
    support.assert_close(gt.ones { 8, 9 }, gradient:rows(2, 9))
    support.assert_close(gt.ones(9), net:layer(1):grad "bias")
  end)
end)
