-- Elementwise operations, reductions, sorting and joining, against plain Lua on seeded random tensors.
local erf = require "spec.support.float64".erf
local gt = require "gtrain"
local support = require "spec.support"

local assert_raises = support.assert_raises
local NAN, INF, MOST = 0 / 0, math.huge, 2147483647

local function float32(value) return (string.unpack("f", string.pack("f", value))) end

local function product(shape, from, to)
  local count = 1
  for i = from or 1, to or #shape do count = count * shape[i] end
  return count
end

local function flat(value) return type(value) == "number" and { value } or value:reshape(-1):totable() end

local function assert_values(expected, actual, rtol, label)
  actual = flat(actual)
  assert.equal(#expected, #actual, label)
  for i, want in ipairs(expected) do
    local got = actual[i]
    local is_near = math.abs(want) < INF and math.abs(got - want) <= (rtol or 0) * math.abs(want)
    if not (got == want or is_near or got ~= got and want ~= want) then
      error(("%s: element %d is %.9g; expected %.9g"):format(label, i, got, want), 2)
    end
  end
end

-- Few distinct values, so that there are ties.
local SPECIAL = { 0.0, -0.0, 1.0, -1.0, 2.0, INF, -INF, NAN }
local DRAWS = {
  finite = function() return float32(math.random(-40, 40) / 7) end,
  special = function() return math.random(4) == 1 and SPECIAL[math.random(#SPECIAL)] or math.random(-40, 40) / 8 end,
  rarely_nan = function() return math.random(100) == 1 and NAN or math.random(-40, 40) / 8 end,
  integer = function() return math.random(-3, 3) + (math.random(200) == 1 and 1 << 24 or 0) end,
}

local function truth(holds) return holds and 1 or 0 end

local function clamp(a, least, most)
  if a ~= a or least ~= least or most ~= most then return NAN end
  return math.min(math.max(a, least), most)
end

local function method(name) return function(t, ...) return t[name](t, ...) end end

-- The dtype from int32 operands, the plain form, and the call if it is not a method.
local ELEMENTWISE = {
  ["+"] = { "float32", function(a, b) return a + b end, function(a, b) return a + b end },
  ["/"] = { "float32", function(a, b) return a / b end, function(a, b) return a / b end },
  ["^"] = { nil, function(a, b) return a ^ b end, function(a, b) return a ^ b end },
  ["%"] = { nil, function(a, b) return a % b end, function(a, b) return a % b end },
  abs = { "int32", function(a) return math.abs(a) end },
  floor = { "int32", function(a) return math.abs(a) < INF and math.floor(a) or a end },
  exp = { "float32", function(a) return math.exp(a) end },
  log = { "float32", function(a) return math.log(a) end },
  sqrt = { "float32", function(a) return math.sqrt(a) end },
  tanh = { "float32", function(a) return 1 - 2 / (math.exp(2.0 * a) + 1) end },
  sigmoid = { "float32", function(a) return 1 / (1 + math.exp(-a)) end },
  sin = { "float32", function(a) return math.sin(float32(a)) end },
  cos = { "float32", function(a) return math.cos(float32(a)) end },
  tan = { "float32", function(a) return math.tan(float32(a)) end },
  atan = { "float32", function(a) return math.atan(a) end },
  log1p = { "float32", function(a) return math.log(1 + a) end },
  expm1 = { "float32", function(a) return math.exp(a) - 1 end },
  erf = { "float32", function(a) return a > 4 and 1 or a < -4 and -1 or erf(a) end },
  relu = { "int32", function(a) return a <= 0 and 0 or a end },
  softplus = { "float32", function(a) return a > 40 and a or math.log(1 + math.exp(a)) end },
  ne = { "int32", function(a, b) return truth(a ~= b) end },
  lt = { "int32", function(a, b) return truth(a < b) end },
  le = { "int32", function(a, b) return truth(a <= b) end },
  gt = { "int32", function(a, b) return truth(a > b) end },
  ge = { "int32", function(a, b) return truth(a >= b) end },
  eq = { "int32", function(a, b) return truth(a == b) end },
  clamp = { "int32", clamp },
  where = { "int32", function(mask, a, b) return mask ~= 0 and a or b end, gt.where },
}

local function sum(line, term)
  local total = 0
  for _, value in ipairs(line) do total = total + (term and term(value) or value) end
  return total
end

local function extreme(line, sign)
  local best = 1
  for i, value in ipairs(line) do
    if value ~= value then return value, i end
    if sign * value > sign * line[best] then best = i end
  end
  return line[best], best
end

local REDUCTIONS = {
  sum = sum,
  mean = function(line) return sum(line) / #line end,
  norm = function(line) return math.sqrt(sum(line, function(value) return value ^ 2 end)) end,
  std = function(line)
    local mean = sum(line) / #line
    return math.sqrt(sum(line, function(value) return (value - mean) ^ 2 end) / (#line - 1))
  end,
  min = function(line) return extreme(line, -1) end,
  max = function(line) return extreme(line, 1) end,
}

local function sorted(line, descending)
  local function is_below(a, b) return a < b or a == a and b ~= b end
  local values, positions = {}, {}
  for i = 1, #line do positions[i] = i end
  table.sort(positions, function(i, j)
    local a, b = line[descending and j or i], line[descending and i or j]
    return is_below(a, b) or not is_below(b, a) and i < j
  end)
  for i, position in ipairs(positions) do values[i] = line[position] end
  return values, positions
end

-- Applies `fn`, which gives two lists, to each line along `dim`. Gives the two results, flat.
local function along(values, shape, dim, fn)
  local inner, results = product(shape, dim + 1), { {}, {} }
  for outer = 0, product(shape, 1, dim - 1) - 1 do
    for column = 1, inner do
      local line = {}
      for i = 1, shape[dim] do line[i] = values[(outer * shape[dim] + i - 1) * inner + column] end
      for which, list in ipairs { fn(line) } do
        for i, value in ipairs(list) do results[which][(outer * #list + i - 1) * inner + column] = value end
      end
    end
  end
  return results[1], results[2]
end

-- Lines that take one, two and three passes, in each place.
local SHAPES = { { 1 }, { 5, 1, 3 }, { 64, 2 }, { 2, 65 }, { 2, 130, 3 }, { 4097, 2 } }

support.each_device(function(device)
  local function tensor(values, dtype) return gt.tensor(values, { device = device, dtype = dtype }) end
  local function integers(values) return tensor(values, "int32") end

  local function assert_holds(expected, dtype, actual)
    assert.same({ expected, dtype, device }, { actual:totable(), actual:dtype(), actual:device() })
  end

  -- A second row, so that its elements do not start its buffer.
  local function draw(kind, shape)
    local values, dtype = {}, kind == "integer" and "int32" or "float32"
    for i = 1, product(shape) do values[i] = DRAWS[kind]() end
    local both = gt.cat { gt.zeros(#values, { dtype = dtype }), gt.tensor(values, { dtype = dtype }) }
    return values, both:reshape({ 2, table.unpack(shape) }):to(device)[2]
  end

  before_each(function() gt.seed(5) end)

  describe("a mask", function()
    local ROWS = { { 1, 2 }, { 3, 4 }, { 5, 6 } }

    it("selects rows and columns", function()
      local t = tensor(ROWS)
      assert_holds({ { 3, 4 }, { 5, 6 } }, "float32", t:filter(t:columns(1, 1):gt(1)))
      assert_holds({ { 3, 4 } }, "float32", t:filter(t:sum(2):gt(3) * t:sum(2):lt(11)))
      assert_holds({ { 2 }, { 4 }, { 6 } }, "float32", t:filter({ 0, 1 }, -1))
      assert_holds({ 7, 9 }, "int32", integers { 7, 8, 9 }:filter { -1, 0, 0.5 })
      assert.same({ 0, 2 }, t:filter { 0, 0, 0 }:shape())
      assert_raises("expected a mask of 3 values, got shape 3 x 2", function() t:filter(t:gt(0)) end)
      assert_raises("expected a mask of 2 values, got shape 3", function() t:filter({ 1, 1, 1 }, 2) end)
    end)

    it("gives its positions", function()
      assert_holds({ 1, 3 }, "int32", tensor { 0.5, 0, NAN }:nonzero())
      assert_holds({ { 2, 2 }, { 3, 1 }, { 3, 2 } }, "int32", tensor(ROWS):gt(3):nonzero())
      assert.same({ 0, 2 }, tensor(ROWS):gt(9):nonzero():shape())
    end)

    it("is not taken for indices, even if it is all ones", function()
      local t = tensor(ROWS)
      local ones = t:sum(2):gt(0)
      for _, mask in ipairs { ones, ones:clone(), ones:to "cpu", t:columns(1, 1):gt(0):reshape(-1), { 1, 0, 1 } } do
        assert_raises("use t:filter", function() t:rows(mask) end)
      end
      assert_raises("use t:filter", function() t:columns(t:gt(0)[1]) end)
      assert_holds({ ROWS[1], ROWS[1], ROWS[1] }, "float32", t:rows(integers { 1, 1, 1 }))
    end)
  end)

  describe("elementwise", function()
    for name, op in pairs(ELEMENTWISE) do
      local integer_dtype, plain, call = op[1], op[2], op[3] or method(name)
      local arity = debug.getinfo(plain, "u").nparams

      local function check(kinds)
        local lists, operands, expected = {}, {}, {}
        for k = 1, arity do
          if kinds[k] == "number" then operands[k] = -1.5 else lists[k], operands[k] = draw(kinds[k], { 3, 201 }) end
        end
        local result = call(table.unpack(operands))
        for i = 1, 603 do
          local arguments = {}
          for k = 1, arity do arguments[k] = lists[k] and lists[k][i] or operands[k] end
          expected[i] = plain(table.unpack(arguments))
          if result:dtype() == "float32" then expected[i] = float32(expected[i]) end
        end
        assert_values(expected, result, result:dtype() == "float32" and 2e-6 or 0, name)
        assert.same({ { 3, 201 }, device }, { result:shape(), result:device() })
        return result:dtype()
      end

      it(name .. " agrees with Lua", function()
        check { "special", "special", "special" }
        check { "special", "number", "integer" }
        if integer_dtype then assert.equal(integer_dtype, check { "integer", "integer", "integer" }) end
      end)
    end

    it("keeps the precision of log1p and expm1 near 0", function()
      assert_values({ 1e-20, 1e-20 }, gt.cat { tensor { 1e-20 }:log1p(), tensor { 1e-20 }:expm1() }, 1e-6, "tiny")
    end)

    it("takes powers and remainders of integers exactly", function()
      assert_holds({ 2, 1, -1, -2, 0, 1 }, "int32", integers { 5, -5, 5, -5, -MOST - 1, MOST }
        % integers { 3, 3, -3, -3, -1, 2 })
      assert_holds({ 1162261467, -MOST - 1, 1, 0, -1, 1 }, "int32", integers { 3, -2, 0, 0, -1, -1 }
        ^ integers { 19, 31, 0, MOST, MOST, MOST - 1 })
      assert_holds({ 2, 8 }, "int32", 2 ^ integers { 1, 3 })
      assert_holds({ 0 }, "int32", math.mininteger % integers { -1 })
    end)

    it("works in floats once an operand is one", function()
      assert_holds({ 0.5, 0.25 }, "float32", integers { 2, 4 } ^ -1.0)
      assert_holds({ 0.5, 1 }, "float32", integers { 0, 1 }:clamp(0.5))
      assert_holds({ 1, 0 }, "int32", integers { 2, 3 }:lt(2.5))
    end)

    it("refuses what has no int32 result", function()
      assert_raises("an integer divisor is 0", function() local _ = integers { 1, 1 } % integers { 1, 0 } end)
      assert_raises("an integer exponent is negative", function() local _ = integers { 2 } ^ -1 end)
      assert_raises("does not fit int32", function() local _ = integers { 2 } ^ 31 end)
      assert_raises("does not fit int32", function() local _ = integers { MOST } ^ MOST end)
      assert_raises("does not fit int32", function() integers { -MOST - 1 }:abs() end)
      assert_raises("does not fit int32", function() gt.where(integers { 1 }, 1 << 31, 0) end)
    end)

    it("compares integers that float32 would merge", function()
      assert_holds({ 0, 1 }, "int32", integers { 1 << 24, (1 << 24) + 1 }:eq((1 << 24) + 1))
      assert_holds({ 1 }, "int32", integers { MOST }:lt(1 << 31))
    end)

    it("clamps on one side", function()
      assert_holds({ -INF, 1 }, "float32", tensor { -INF, 3 }:clamp(nil, 1))
      assert_holds({ 0, MOST }, "int32", integers { -4, MOST }:clamp(0))
    end)

    it("leaves the condition out of where's dtype", function()
      assert_holds({ MOST, 0, MOST }, "int32", gt.where(tensor { 0.5, 0, NAN }, MOST, 0))
      assert_holds({ 1, 0.5 }, "float32", gt.where(integers { 7, 0 }, 1, { 9, 0.5 }))
    end)

    if device ~= "cpu" then
      it("refuses to mix devices", function()
        assert_raises("move one with :to(device)", function() gt.where(tensor { 1 }, 1, gt.tensor { 1 }) end)
      end)
    end
  end)

  describe("reducing", function()
    for name, plain in pairs(REDUCTIONS) do
      it(name .. " agrees with Lua along each dimension, and over all", function()
        for _, shape in ipairs(SHAPES) do
          for _, kind in ipairs { "finite", "rarely_nan", "integer" } do
            local values, t = draw(kind, shape)
            local label = ("%s of %s %s"):format(name, kind, table.concat(shape, " x "))
            local keeps_integers = kind == "integer" and (name == "sum" or name == "min" or name == "max")
            assert_values({ (plain(values)) }, t[name](t), 1e-11, label)
            for dim = 1, #shape do
              local expected, places = along(values, shape, dim, function(line)
                local value, place = plain(line)
                return { value }, { place }
              end)
              local result, positions = t[name](t, dim, { keepdim = true })
              assert_values(expected, result, keeps_integers and 0 or 1e-7, label)
              assert.same({ keeps_integers and "int32" or "float32", device }, { result:dtype(), result:device() })
              assert.same(places, positions and flat(positions) or {})
            end
          end
        end
      end)
    end

    it("drops the dimension unless asked to keep it", function()
      local t = gt.zeros({ 2, 3, 4 }, { device = device })
      assert.same({ { 2, 4 }, { 2, 3 }, { 2, 1, 4 } },
        { t:sum(2):shape(), t:max(-1):shape(), t:mean(-2, { keepdim = true }):shape() })
    end)

    it("gives numbers for a vector, and a position only with a dim", function()
      assert.same({ 7, 2 }, { tensor { 1, 7, 7 }:max(1) })
      assert.same({ 7 }, { tensor { 1, 7, 7 }:max() })
    end)

    it("finds argmax along any dimension", function()
      assert_holds({ 2, 1, 1 }, "int32", tensor { { 1, 5, 3 }, { 2, 4, 3 } }:argmax(1))
    end)

    it("keeps a small deviation around a large mean", function()
      assert.equal(1, tensor { 2 ^ 24, 2 ^ 24 + 2 }:std { correction = 0 })
      assert.equal(0, (gt.ones(5000, { device = device }) * 0.1):std())
    end)

    it("sums no elements to 0, and reduces no lines to nothing", function()
      local empty = gt.zeros({ 0, 2 }, { device = device })
      assert_holds({ 0, 0 }, "float32", empty:sum(1))
      assert_holds({}, "float32", empty:max(2))
      assert_raises("max: the tensor is empty", function() empty:max(1) end)
    end)

    it("refuses a tensor of sums that int32 cannot hold", function()
      assert_raises("does not fit int32", function() integers { { MOST, 1 } }:sum(2) end)
      assert.equal(MOST + 1, integers { MOST, 1 }:sum())
    end)

    it("gives the CPU's bits for more values than a grid has threads", function()
      local t = gt.randn { 3, 1000003 } ^ 5
      local there = t:to(device)
      assert.same({ t:sum(), t:sum(2):totable(), t:sum(1):sum() },
        { there:sum(), there:sum(2):totable(), there:sum(1):sum() })
      assert.equal(3000009 // 7, (gt.arange(3000009, { device = device }):expand { 1, -1 } % 7):eq(0):sum())
    end)
  end)

  describe("sorting", function()
    it("is stable along each dimension, with NaN on top", function()
      for _, shape in ipairs { { 1 }, { 5, 1, 3 }, { 2, 130, 3 } } do
        for _, kind in ipairs { "special", "integer" } do
          local values, t = draw(kind, shape)
          for case = 2, 2 * #shape + 1 do
            local dim, descending = case // 2, case % 2 == 1
            local expected, places = along(values, shape, dim, function(line) return sorted(line, descending) end)
            local result, positions = t:sort(dim, { descending = descending })
            assert_values(expected, result, 0, "sort")
            assert.same({ places, places }, { flat(positions), flat(t:argsort(dim, { descending = descending })) })
            assert.same({ shape, t:dtype(), device }, { result:shape(), result:dtype(), positions:device() })
          end
        end
      end
    end)

    it("takes the top k", function()
      local t = integers { { 1, MOST, 3, 3 }, { -MOST - 1, 9, 8, 0 } }
      local values, positions = t:topk(2)
      assert_holds({ { MOST, 3 }, { 9, 8 } }, "int32", values)
      assert_holds({ { 2, 3 }, { 2, 3 } }, "int32", positions)
      assert_holds({ { -MOST - 1, 9, 3, 0 } }, "int32", t:topk(1, 1, { largest = false }))
      assert_holds({ {}, {} }, "int32", t:topk(0))
    end)
  end)

  describe("rearranging", function()
    it("expands sizes of 1 and new dimensions", function()
      local t = integers { { { 0 }, { 0 } }, { { 1 }, { MOST } } }[2]
      assert_holds({ { { 1, 1, 1 }, { MOST, MOST, MOST } }, { { 1, 1, 1 }, { MOST, MOST, MOST } } }, "int32",
        t:expand { 2, -1, 3 })
      assert_holds({ { { 1, 2 }, { 1, 2 } }, { { 3, 4 }, { 3, 4 } } }, "float32",
        tensor { { { 1, 2 } }, { { 3, 4 } } }:expand { 2, 2, 2 })
      assert.same({ 2, 0 }, t:expand { 2, 0 }:shape())
    end)

    it("stacks along a new dimension", function()
      local a, b = integers { 1, 2, 3 }, integers { 4, 5, 6 }
      assert_holds({ { 1, 2, 3 }, { 4, 5, 6 } }, "int32", gt.stack { a, b })
      assert_holds({ { 1, 0.5 }, { 2, 0 }, { 3, 0 } }, "float32", gt.stack({ a, { 0.5, 0, 0 } }, -1))
    end)
  end)

  describe("making", function()
    local there = { device = device }

    it("counts as Lua's for does", function()
      assert_holds({ 1, 2, 3 }, "int32", gt.arange(3, there))
      assert_holds({ MOST - 1, MOST }, "int32", gt.arange(MOST - 1, MOST, there))
      assert_holds({ 5, 3, 1 }, "int32", gt.arange(5, 0, -2, there))
      assert_holds({ 0, 0.5, 1 }, "float32", gt.arange(0, 1, 0.5, there))
      assert_holds({}, "int32", gt.arange(0, there))
      assert.equal(4, #gt.arange(0, 0.3, 0.1)) -- although 0.3 / 0.1 is below 3
    end)

    it("draws what the CPU draws from the same seed", function()
      local order, dice = gt.randperm(9), gt.randint(1, 6, { 2, 3 })
      gt.seed(5)
      assert_holds(order:totable(), "int32", gt.randperm(9, there))
      assert_holds(dice:totable(), "int32", gt.randint(1, 6, { 2, 3 }, there))
    end)
  end)

  if device:find "^opencl" then
    it("reduces on a device without doubles", function()
      local script = [[
        local gt = require "gtrain"
        local t = gt.tensor({ { 2 ^ 24, 1, 1 }, { 3, 5, 4 } }, { device = gt.device() }):abs()
        local largest, positions = t:max(2)
        print(t:sum(), largest[2], positions[2], largest:device(), positions:device())]]
      assert.equal(("16777230.0\t5.0\t2\t%s\t%s\n"):format(device, device),
        (support.run({ "--device", device, "-e", script }, nil, { GTRAIN_EMULATE_DOUBLES = "1" })))
    end)
  end
end)

describe("tensor operations", function()
  it("draw each permutation and each integer equally often", function()
    gt.seed(1)
    local counts, kinds = {}, 0
    for _ = 1, 6000 do
      local order = table.concat(gt.randperm(3):totable())
      kinds, counts[order] = kinds + truth(not counts[order]), (counts[order] or 0) + 1
    end
    assert.equal(6, kinds)
    for _, count in pairs(counts) do assert.near(1000, count, 120) end -- four deviations
    assert.same(gt.arange(1000):totable(), gt.randperm(1000):sort():totable())
    local dice = gt.randint(-2, 3, 6000)
    assert.same({ -2, 3 }, { dice:min(), dice:max() })
    for face = -2, 3 do assert.near(1000, dice:eq(face):sum(), 120) end
  end)

  local t = gt.zeros { 2, 3 }
  for message, action in pairs {
    ["lt: expected equal shapes, got 2 x 3 and 3"] = function() t:lt(t[1]) end,
    ["gt.where: expected equal shapes"] = function() gt.where(t, 1, t[1]) end,
    ["the condition: expected a tensor or a table of numbers, got boolean"] = function() gt.where(true, t, t) end,
    ["expected a min, a max or both"] = function() t:clamp() end,
    ["log takes no argument"] = function() t:log(2) end,
    ["sum: dim must be from 1 to 2, or from -2 to -1 to count from the end, got 0"] = function() t:sum(0) end,
    ["sort: dim must be from 1 to 2"] = function() t:sort(3) end,
    ["dim must be one number, got a list"] = function() t:sum { 1, 2 } end,
    ["expected a table of options, got boolean"] = function() t:sum(1, true) end,
    ["keepdim needs a dim"] = function() t:sum { keepdim = true } end,
    ["unknown option 'correction'"] = function() t:mean { correction = 0 } end,
    ["descending must be true or false"] = function() t:sort { descending = 1 } end,
    ["topk: k must be from 0 to 3, got 4"] = function() t:topk(4) end,
    ["the shape 2 x 3 does not expand to 2 x 6"] = function() t:expand { 2, 6 } end,
    ["the shape 2 x 3 does not expand to 3"] = function() t:expand(3) end,
    ["does not expand to -1 x 2 x 3"] = function() t:expand { -1, 2, 3 } end,
    ["item 2 has shape 3 and item 1 has 2 x 3; they must be equal"] = function() gt.stack { t, t[1] } end,
    ["gt.stack: a tensor has at most 8"] = function() gt.stack { gt.zeros { 1, 1, 1, 1, 1, 1, 1, 1 } } end,
    ["step not 0"] = function() gt.arange(1, 2, 0) end,
    ["too many for any memory"] = function() gt.arange(0, 1e30) end,
    ["expected a whole number that fits int32"] = function() gt.arange(MOST, MOST + 1) end,
    ["gt.randint: max must be from 3"] = function() gt.randint(3, 2, 1) end,
  } do
    it("raise: " .. message, function() assert_raises(message, action) end)
  end
end)
