-- The CPU's kernels at the edges of their vectors, tiles and blocks. cpu_spec.lua runs this file again for
-- the other instruction sets.
local engines = require "spec.support.engines"
local gt = require "gtrain"
local networks = require "spec.support.random_networks"
local random = require "spec.support.random_graphs"
local support = require "spec.support"

local INF, NAN = math.huge, 0 / 0

local function unary(name, engine, precision)
  local g = gt.graph { device = "cpu", engine = engine, precision = precision }
  local x = g:input(1)[1]
  return g:output { x[name](x) }
end

-- The powers of two of the last place of 1, and of the least and the largest number.
local FORMATS = {
  { precision = "f32", dtype = "float32", last = -23, least = -149, most = 128, edges = { 88.72, 88.73, -104.1 } },
  { precision = "f64", dtype = "float64", last = -52, least = -1074, most = 1024, edges = { 709.78, 709.79, -745.2 } },
}

local function points_of(format)
  local largest = 2 ^ (format.most - 1) * 1.999
  local points = { 0, -0.0, -1, INF, -INF, NAN, 1e6, 1.00001e6, largest, -largest, table.unpack(format.edges) }
  for exponent = format.least, format.most - 1, format.most / 346 do
    table.move({ 2 ^ exponent, -2 ^ exponent }, 1, 2, #points + 1, points)
  end
  for x = 0.7 * format.least, 0.7 * format.most, format.most / 740 do points[#points + 1] = x end
  for x = -4.5, 4.5, 0.0031 do points[#points + 1] = x end
  for quarter = 1, 200 do points[#points + 1] = quarter ^ 2.5 // 1 * math.pi / 2 end
  return gt.tensor(points, { dtype = format.dtype })
end

describe("a vectorised function", function()
  for _, format in ipairs(FORMATS) do
    local x, least_normal = points_of(format), 2 ^ (format.least - format.last)
    local function last_place(value)
      return 2.0 ^ math.max(math.floor(math.log(math.abs(value), 2)) + format.last, format.least)
    end

    for _, name in ipairs {
      "exp", "expm1", "log", "log1p", "tanh", "sigmoid", "softplus", "erf", "sin", "cos", "atan",
    } do
      it(("%s in %s is within 3 units in the last place of the C library's"):format(name, format.precision), function()
        local expected = unary(name, "reference", format.precision):predict(x)
        local actual = unary(name, "lifted", format.precision):predict(x)
        for i = 1, #x do
          local want, got = expected:get(i, 1), actual:get(i, 1)
          -- Where exp overflows, a sigmoid gives 0 for a subnormal number.
          local margin = name == "sigmoid" and want < least_normal and least_normal or 3 * last_place(want)
          local close = want == got or (want ~= want and got ~= got)
            or (math.abs(want) < INF and want ~= 0 and math.abs(got - want) <= margin)
          if not close then error(("%s(%.17g) is %.17g, not %.17g"):format(name, x[i], got, want)) end
        end
      end)
    end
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

-- With many rows it would take ten seconds under the sanitizers.
local function slow_case(title, rows) return title:format(rows) .. (rows > 15 and " #unsanitized" or "") end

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

  -- A tile of 32 rows is whole strips, and one of 5 or 19 is not even whole vectors.
  for _, rows in ipairs { 1, 5, 19, 32 } do
    it(("on convolutions with many channels, a stride and batch norm, and %d rows"):format(rows), function()
      local case = case_of(rows, {
        input_shape = { 1, 5, 4 },
        gt.Conv2d { filters = 23, size = 3, padding = 1, activation = "tanh" },
        gt.Conv2d { filters = 2, size = 3, padding = 1, activation = "tanh" },
        gt.Conv2d { filters = 259, size = 3, padding = 2, stride = 2, activation = "tanh" },
        rows > 1 and gt.BatchNorm {} or gt.LayerNorm {},
      })
      assert_lifted_agrees(case)
      local through_tables = 0
      for _, task in ipairs(case.graph:plan { training = true }) do
        if task.kind:find "gemm" and task.operands:find "act%[table" then through_tables = through_tables + 1 end
      end
      assert.equal(3 * 3 - 1, through_tables) -- the inputs need no gradient
    end)

    it(slow_case("on a recurrence of two wide layers and %d rows", rows), function()
      gt.seed(rows)
      local g = gt.graph { device = "cpu" }
      g:output(gt.LSTM { units = 67 }((gt.LSTM { units = 66 }(g:input { 4, 60 }))):at(4))
      assert_lifted_agrees { graph = g, x = gt.randn { rows, 4 * 60 }, y = gt.randn { rows, 67 } }
    end)
  end

  for _, rows in ipairs { 1, 3, 12, 21, 32 } do
    it(slow_case("on causal attention over more tokens than a panel holds, and %d rows", rows), function()
      assert_lifted_agrees(case_of(rows, {
        input_shape = { 70, 10 },
        gt.SelfAttention { heads = 2, causal = true },
        gt.DenseMat { units = 3, activation = "gelu" },
      }))
    end)
  end

  for _, rows in ipairs { 7, 25, 50, 67 } do
    it(slow_case("on a recurrence whose weight gradient fills several strips, and %d rows", rows), function()
      assert_lifted_agrees(case_of(rows, { input_shape = { 12, 3 }, gt.LSTM { units = 65 } }))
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

describe("a sum of products of two varying factors", function()
  for _, rows in ipairs { 5, 32 } do
    it(("passes no NaN back from a row that does not take it, among %d"):format(rows), function()
      local g <close> = gt.graph { device = "cpu" }
      local inputs, weights, products = g:input(41), {}, {}
      for i = 1, 20 do
        weights[i] = g:param(1)
        products[i] = (weights[i] + inputs[i]) * inputs[20 + i]
      end
      g:output(gt.select(inputs[41], gt.sum(products), 0))
      local x = gt.ones { rows, 41 }
      x:set(3, 27, INF)
      x:set(3, 41, 0)
      g:backward(x, gt.zeros(rows), gt.loss.custom(function(_, y) return y[1] end))
      for _, weight in ipairs(weights) do assert.near((rows - 1) / rows, weight:grad(), 1e-6) end
    end)
  end
end)

describe("loads and stores", function()
  for _, format in ipairs(FORMATS) do
    it("keep every number in its place in " .. format.precision, function()
      for _, columns in ipairs { 1, 2, 3, 4, 5, 8, 9, 17, 35 } do
        local g <close> = gt.graph { device = "cpu", precision = format.precision }
        g:output(-g:input(columns))
        for _, rows in ipairs { 1, 3, 16, 37, 300 } do
          local x = gt.arange(rows * columns, { dtype = format.dtype }):reshape { rows, columns }
          assert.same((-x):totable(), g:predict(x):totable())
        end
      end
    end)
  end
end)

describe("the QR factorization", function()
  -- The last two weights share a column, so that the normal equations of the widest model hand over to QR.
  for _, size in ipairs { 3, 7, 8, 21, 140 } do
    it(("solves for %d weights, in units from 1e-120 to 1e120"):format(size), function()
      gt.seed(size)
      local g <close> = gt.graph { device = "cpu", precision = "f64" }
      local inputs, x = g:input(size - 1), gt.randn({ 301, size - 1 }, { dtype = "float64" })
      local weights, units, total = {}, {}, 0
      for j = 1, size do
        weights[j], units[j] = g:param(0), 10.0 ^ (120 * (j % 3 - 1))
        total = total + weights[j] * (units[j] * inputs[math.min(j, size - 1)])
      end
      local result = g:output(total):minimize { x = x, y = x:sum(2) }
      assert.is_true(result.converged, result.reason)
      for j = 1, size - 2 do assert.near(1, weights[j]:value() * units[j], 1e-12) end
      assert.equal(INF, result.errors[weights[size]])
    end)
  end
end)
