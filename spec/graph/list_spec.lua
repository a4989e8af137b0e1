local gt = require "gtrain"
local random = require "spec.support.random_graphs"
local support = require "spec.support"

local assert_close, assert_raises = support.assert_close, support.assert_raises

-- The inputs of a new graph, whose ids are their places.
local function inputs(shape) return gt.graph { device = "cpu" }:input(shape) end

local function ids(list)
  local found = { shape = list.shape }
  for i, node in ipairs(list) do found[i] = node:id() end
  return found
end

local function values(list, row) return list[1]:graph():output(list):predict({ row })[1]:totable() end

describe("a list", function()
  it("stays an ordinary table", function()
    local x, keys = inputs(3), {}
    table.insert(x, table.remove(x, 1))
    x[4] = x[1]
    for key in pairs(x) do keys[#keys + 1] = key end
    assert.same({ "table", { 1, 2, 3, 4 }, { 2, 3, 1, 2 } }, { type(x), keys, ids(x) })
    assert_close({ 4, 6, 2, 4 }, values(x * 2, { 1, 2, 3 }))
  end)

  it("comes from graphs, layers, parameters and gt.grad", function()
    local x = inputs { 2, 2 }
    local g, own = x[1]:graph(), gt.layer { call = function(self, v) return { (self:param("w", 1) * v:at(1))[1] } end }
    g:output(gt.DenseMat { units = 2 }(x))
    for _, list in ipairs { g:inputs(), g:outputs(), g:params(), g:range(2), own { x[1] }, gt.Softmax()(x) } do
      assert.equal(list[1], list:reshape(#list):at(1))
    end
    local slopes = gt.grad(gt.dot(x, x), x)
    assert.same({ 2, 2 }, slopes.shape)
    assert_close({ 2, 6, 4, 8 }, values(slopes:transpose(), { 1, 2, 3, 4 }))
  end)

  it("reduces as a whole and along a dimension", function()
    local x, row = inputs { 2, 3 }, { 1, 4, 2, 3, 0, 6 }
    assert_close({ 16, 16 / 6, 6, 0, math.sqrt(66) }, values({ x:sum(), x:mean(), x:max(), x:min(), x:norm() }, row))
    assert_close({ 4, 4, 8, 7 / 3, 3 }, values(gt.cat { x:sum(1), x:mean(-1) }, row))
    assert_close({ 3, 4, 6, 1, 0 }, values(gt.cat { x:max(1), x:min(2) }, row))
    assert_close({ 1 + math.log(1 + math.exp(2)), 4 }, values({ x:logsumexp(1)[1], x:norm(1)[2] }, row))
    assert_close({ 1, 3, 2, 3, 1, 3 }, values(x:clamp(1, 3), row))
    assert_raises("mean: dim must be from 1 to 2, got 3", function() x:mean(3) end)
    assert_raises("sum takes only a list and a dimension", function() x:sum(1, { keepdim = true }) end)
    assert_raises("no method gt; compare with gt.less", function() x:gt(0) end)
  end)

  it("is cut along any dimension", function()
    local x = inputs { 2, 3, 2 }
    assert.same({ 3, 4, 5, 6, 9, 10, 11, 12, shape = { 2, 2, 2 } }, ids(x:slice(2, 3, 2)))
    assert.same({ 2, 4, 6, 8, 10, 12, shape = { 2, 3 } }, ids(x:at(-1, -1)))
    assert.same({ 12 }, x:reshape(-1).shape)
    assert_raises("slice: to must be from 1 to 2, got 3", function() x:slice(1, 3, 3) end)
  end)

  it("multiplies matrices and vectors", function()
    local x, row = inputs { 2, 3 }, { 1, 2, 3, 4, 5, 6 }
    local gram = x:matmul(x:transpose())
    assert.same({ 2, 2 }, gram.shape)
    assert_close({ 14, 32, 32, 77 }, values(gram, row))
    local others = gt.cat { x:matmul { 1, 0, -1 }, gt.list { 2, 1 }:matmul(x), x:at(1):matmul(x:at(2)) }
    assert_close({ -2, -2, 6, 9, 12, 32 }, values(others, row))
    assert.same({ 7, 10 }, { table.unpack(gt.list { 1, 2 }:matmul { { 1, 2 }, { 3, 4 } }) })
    assert_raises("the shapes 2 x 3 and 2 x 3 do not fit", function() x:matmul(x) end)
  end)

  it("flips, gathers and adds up by segment", function()
    local x, row = inputs { 3, 2 }, { 1, 2, 3, 4, 5, 6 }
    assert.same({ 5, 6, 3, 4, 1, 2, shape = { 3, 2 } }, ids(x:flip()))
    assert.same({ 2, 1, 4, 3, 6, 5, shape = { 3, 2 } }, ids(x:flip(2)))
    assert.same({ 5, 6, 1, 2, shape = { 2, 2 } }, ids(gt.lookup(x, gt.tensor { 3, 1 })))
    assert_close({ 3, 4, 0, 0, 6, 8 }, values(x:segment_sum(gt.tensor { 3, 1, 3 }, 3), row))
    assert_raises("each segment must be at most 2, got 3", function() x:segment_sum({ 3, 1, 3 }, 2) end)
    assert_raises("expected 3 segments, got 2", function() x:segment_sum({ 1, 1 }, 2) end)
  end)

  it("takes a tensor on either side, and is compared with another item by item", function()
    local x, t = inputs(2), gt.tensor { 10, 20 }
    local y = gt.cat { t - x, x[2] - t, t / x[2], gt.dot(t, x), gt.max(x, x:flip()), gt.min(x, x[1]) }
    assert_close({ 9, 18, -8, -18, 5, 10, 50, 2, 2, 1, 1 }, values(y, { 1, 2 }))
  end)

  it("prints its shape and its ends", function()
    local x = inputs { 100, 50 }
    assert.equal("gtrain.list 2 { node 1: input, 0.5 }", tostring(gt.list { x[1], 0.5 }))
    assert.matches("^gtrain.list 100 x 50 { node 1: input, .*, %.%.%., node 4999: input, node 5000: input }$",
      tostring(x))
  end)

  it("is made from nested tables and tensors", function()
    local x = inputs(4)
    assert.same({ 1, 2, 4, 3, shape = { 2, 1, 2 } }, ids(gt.list { { x:slice(1, 2) }, { { x[4], x[3] } } }))
    assert.same({ 1, 2, 3, 4, shape = { 4, 1 } }, ids(gt.list(x, { -1, 1 })))
    assert.same({ 1, 2, shape = { 2, 1 } }, gt.list(gt.tensor { { 1 }, { 2 } }))
    assert.same({ 2, 0 }, gt.list { 2, -1 }:relu())
    assert_raises("row 2 has the shape 1, but row 1 has 2", function() gt.list { { x[1], 1 }, { x[2] } } end)
    assert_raises("item 2 of the list must be a node or a number, got string", function() gt.list { x[1], "a" } end)
    assert_raises("belongs to another graph", function() gt.list { x:slice(1, 1), inputs(1) } end)
    assert_raises("a list of 4 items cannot have the shape 3 x -1", function() gt.list(x, { 3, -1 }) end)
  end)

  it("has Lua's arithmetic item by item, with a list, a node or a number on either side", function()
    for _, operate in ipairs {
      function(a, b) return a + b end, function(a, b) return a - b end, function(a, b) return a * b end,
      function(a, b) return a / b end, function(a, b) return a % b end, function(a, b) return -a ^ b end,
    } do
      local x = inputs(5)
      local a, b, node = x:slice(1, 2), x:slice(3, 4), x[5]
      local y = gt.cat { operate(a, b), operate(a, node), operate(node, b), operate(a, 3), operate(3, b),
        operate({ 1, node }, b) }
      local pairs_of = { 2, 1.5, 7, 4, 2, 2.5, 7, 2.5, 2.5, 1.5, 2.5, 4, 2, 3, 7, 3, 3, 1.5, 3, 4, 1, 1.5, 2.5, 4 }
      assert_close(random.list(12, function(i) return operate(pairs_of[2 * i - 1], pairs_of[2 * i]) end),
        values(y, { 2, 7, 1.5, 4, 2.5 }))
    end
  end)

  it("has every method of a node that is an op, and keeps its shape", function()
    local x, count = inputs { 2, 1 }, 0
    for name in pairs(gt.ops) do
      if x[1][name] then
        local y = x[name](x)
        assert.same({ name, { 2 }, { 2, 1 } }, { y[2]:op(), ids(y[2]:operands()), y.shape })
        count = count + 1
      end
    end
    assert.equal(17, count)
  end)

  it("never broadcasts", function()
    local x = inputs { 2, 3 }
    local before = x[1]:graph():size().nodes
    assert_raises("+: the lists have the shapes 2 x 3 and 3;", function() return (x + x:at(1)) end)
    assert_raises("*: the lists have the shapes 2 x 3 and 6;", function() return (x * x:reshape(6)) end)
    assert_raises("-: the lists have the shapes 2 x 3 and 3 x 2;", function() return (x - x:transpose()) end)
    assert_raises("each side must be a list, a node or a number, got nil", function() return (x / nil) end)
    x[7] = 1
    assert_raises("the shape 2 x 3 needs 6 items, but the list has 7", function() x:exp() end)
    assert.equal(before, x[1]:graph():size().nodes)
  end)

  it("is rearranged without new nodes", function()
    local x = inputs { 3, 2 }
    assert.same({ 3, 4, 5, 6, shape = { 2, 2 } }, ids(x:slice(2, 3)))
    assert.same({ 5, 6 }, ids(x:at(3)))
    assert.equal(x[4], x:at(2):at(2))
    assert.same({ 1, 3, 5, 2, 4, 6, shape = { 2, 3 } }, ids(x:transpose()))
    assert.same({ 1, 2, 3, 4, 5, 6, shape = { 1, 2, 3 } }, ids(x:reshape { 1, -1, 3 }))
    assert.same({ { 3, 2 }, 6 }, { x.shape, x[1]:graph():size().nodes })
  end)

  it("is joined as tensors are", function()
    gt.seed(1)
    for _ = 1, 30 do
      local shape = random.list(math.random(4), function() return math.random(3) end)
      local g, dim, parts, tensors = gt.graph(), math.random(#shape), {}, {}
      for k = 1, math.random(3) do
        shape[dim] = math.random(3)
        parts[k] = g:input(shape)
        tensors[k] = gt.arange(parts[k][1]:id(), parts[k][#parts[k]]:id()):reshape(shape)
      end
      assert.same(gt.list(gt.cat(tensors, dim)), ids(gt.cat(parts, dim)))
    end
  end)

  it("is stacked as tensors are", function()
    gt.seed(1)
    for _ = 1, 30 do
      local shape = random.list(math.random(3), function() return math.random(3) end)
      local g, dim, parts, tensors = gt.graph(), math.random(#shape + 1) * (math.random(2) * 2 - 3), {}, {}
      for k = 1, math.random(3) do
        parts[k] = g:input(shape)
        tensors[k] = gt.arange(parts[k][1]:id(), parts[k][#parts[k]]:id()):reshape(shape)
      end
      assert.same(gt.list(gt.stack(tensors, dim)), ids(gt.stack(parts, dim)))
      assert.same(gt.list(gt.cat(tensors, -1)), ids(gt.cat(parts, -1)))
    end
  end)

  it("has a mean and a logsumexp, whose derivatives are a softmax", function()
    local function reduce(row)
      local x = inputs(3)
      local total = gt.logsumexp(x)
      return values({ gt.mean(x), total, table.unpack(gt.grad(total, x)) }, row)
    end
    local e = math.exp(1)
    local sum = 2 + e
    assert_close({ 1000 + 1 / 3, 1000 + math.log(sum), 1 / sum, e / sum, 1 / sum }, reduce { 1000, 1001, 1000 })
    assert.equal(-math.huge, reduce({ -math.huge, -math.huge, -math.huge })[2])
    assert.equal(math.huge, reduce({ 0, math.huge, 1 })[2])
    assert_close({ 2, math.log(2) - 900 }, { gt.mean { 1, 3 }, gt.logsumexp { -900, -900 } })
    assert_raises("gt.mean: the list is empty", function() gt.mean {} end)
  end)

  it("counts from the end in at, and takes a lone node in gt.cat", function()
    local x = inputs { 3, 2 }
    assert.same({ x[5]:id(), x[6]:id(), x[2]:id() }, { table.unpack(ids(gt.cat { x:at(-1), x:at(-3):at(-1) })) })
    assert_raises("at: the index must be from 1 to 3, got -4", function() x:at(-4) end)
  end)

  it("refuses a bad index or shape", function()
    local x = inputs { 3, 2 }
    assert_raises("at: the index must be from 1 to 3, got 4", function() x:at(4) end)
    assert_raises("slice: from must be from 1 to 3, got 1.5", function() x:slice(1.5, 2) end)
    assert_raises("slice: to must be from 2 to 3, got 1", function() x:slice(2, 1) end)
    assert_raises("a list of 6 items cannot have the shape 4 x 2", function() x:reshape { 4, 2 } end)
    assert_raises("needs two dimensions, but its shape is 2", function() x:at(1):transpose() end)
    assert_raises("list 2 has the shape 2 x 3, but list 1 has 3 x 2", function() gt.cat { x, x:transpose() } end)
    assert_raises("gt.stack: row 2 has the shape 2 x 3", function() gt.stack { x, x:transpose() } end)
    assert_raises("gt.cat: dim must be from 1 to 2, got 3", function() gt.cat({ x, x }, 3) end)
  end)
end)

describe("g:range", function()
  it("gives constants from 1", function()
    local g <close> = gt.graph()
    assert_close({ 11, 12, 13 }, values(g:range(3) + g:input(1)[1], { 10 }))
    assert.equal(0, #g:params())
    assert_raises("range: the count must be a whole number of at least 1, got 0", function() g:range(0) end)
  end)
end)

describe("a long list", function()
  local COUNT = 6000

  local function long_list()
    local g = gt.graph { device = "cpu" }
    return g, g:input(COUNT)
  end

  it("makes no handle until one is asked for", function()
    local g = gt.graph { device = "cpu" }
    local x = g:input(200)
    collectgarbage()
    local before = collectgarbage "count"
    local y = gt.map(function(v) return x * v end, gt.cat { x, x, x, x, x }):transpose():slice(2, 199)
    collectgarbage()
    assert.is_true((collectgarbage "count" - before) * 1024 < 30 * #y)
  end)

  it("is indexed, assigned, walked and changed as any table", function()
    local _, x = long_list()
    assert.same({ COUNT, 7, COUNT }, { #x, x[7.0]:id(), x[COUNT]:id() })
    assert.same({}, { x[0], x[COUNT + 1], x[1.5], x.other })
    assert.equal(x[2], select(2, table.unpack(x, 1, 3)))
    local changes = {
      function(list) list[3] = x[1] end, function(list) table.insert(list, 2, x[9]) end, table.remove,
      function(list) table.sort(list, function(a, b) return a:id() > b:id() end) end,
    }
    for _, change in ipairs(changes) do
      local lazy, plain = x:slice(1, COUNT), table.move(x:slice(1, COUNT), 1, COUNT, 1, {})
      change(lazy)
      change(plain)
      assert.same(ids(plain), ids(lazy))
    end
    assert.equal(3, x[3]:id())
    local seen = 0
    for key, node in pairs(select(2, long_list())) do seen = seen + (node:id() == key and 1 or 0) end
    assert.equal(COUNT, seen)
  end)

  it("is cut, turned and joined as its handles are", function()
    local calls = {
      function(x) return x:reshape { 60, 100 }:transpose() end,
      function(x) return x:reshape { 3, 20, 100 }:at(2):slice(4, 9) end,
      function(x) return gt.cat({ x:reshape { 60, 100 }, x:slice(1, 120):reshape { 60, 2 } }, 2) end,
      function(x) return gt.stack({ x:slice(1, 3000), x:slice(3001, 6000) }, 2) end,
      function(x) return gt.list { x:slice(51, 100), x:slice(1, 50) } end,
    }
    for _, call in ipairs(calls) do
      local _, x = long_list()
      local lazy = call(x)
      local plain = call(gt.list(table.move(x, 1, COUNT, 1, {})))
      assert.same({ ids(plain), plain.shape }, { ids(lazy), lazy.shape })
    end
  end)

  it("computes item by item, also beside numbers", function()
    local g = gt.graph { device = "cpu" }
    local x, row = g:input(40000), gt.rand { 1, 40000 }
    assert_close(2 / (row * row + 1):sqrt() - row, g:output(2 / (x * x + 1):sqrt() - x):predict(row))
    local y = gt.cat { { 3 }, x } * 2
    assert.equal(6, y[1])
    assert_close({ { 2 * row:get(1, 40000) } }, g:output { y[40001] }:predict(row))
  end)

  it("adds the nodes that plain loops on its handles would", function()
    local function saved(build)
      local g, path = gt.graph { device = "cpu" }, support.temporary_file "list.gtrain"
      local x = g:input { 64, 64 }
      local repeated = gt.map(function(row) return (row * 2 + 1):tanh():sin():cos() end, x)
      g:output(build(x:slice(1, 9), repeated:slice(1, 9), repeated:slice(1, 40, 2))):save(path)
      local file <close> = assert(io.open(path, "rb"))
      return file:read "a"
    end
    local function loops(a, b, weights)
      local g, y, products = a[1]:graph(), {}, {}
      local function each(fn) y = random.list(#a, fn) end
      each(function(i) return a[i] * b[i] end)
      local two = g:const(2)
      each(function(i) return two - y[i] end)
      each(function(i) return y[i]:exp() end)
      each(function(i) return y[i] / weights[7] end)
      for i = 1, #weights do gt.max { weights[i] } end -- so that each result of the repeat has a node
      for k = 0, 9 * 40 - 1 do
        products[k + 1] = gt.dot(random.list(64, function(j) return y[k // 40 * 64 + j] end),
          random.list(64, function(j) return weights[(j - 1) * 40 + k % 40 + 1] end))
      end
      return products
    end
    local plain = saved(loops)
    local whole = saved(function(a, b, weights) return ((2 - a * b):exp() / weights[7]):matmul(weights):reshape(-1) end)
    assert.is_true(plain == whole)
  end)

  it("is refused where it would look empty", function()
    local g, x = long_list()
    assert_raises("the table must hold numbers, got a list of nodes", function() g:output(x[1]):predict(x) end)
    assert_raises("element [1] must hold numbers, got a list of nodes", function() gt.tensor { x, x } end)
    assert_raises("+: node 1 belongs to another graph", function() return g:input(40000) + gt.graph():input(40000) end)
    assert.error_matches(function() setmetatable(x, {}) end, "protected metatable")
  end)

  it("ends where its handles would", function()
    local g, x = long_list()
    local inside
    gt.map(function(v)
      inside = gt.map(function(item) return item * v end, x)
      return gt.sum(inside)
    end, x:slice(1, 2))
    assert_raises("it escaped from the function", function() gt.sum(inside) end)
    assert_raises("it escaped from the function", function() inside:slice(100, 200)[1]:exp() end)
    local layer = gt.DenseMat { units = 1 }
    g:output(layer(x))
    local weights = g:params()
    g:prune(layer:node("weights", 5000, 1))
    assert_raises("it has been removed", function() gt.sum(weights) end)
    local kept = g:inputs()
    g:compact()
    assert_raises("before g:compact()", function() gt.sum(kept) end)
    assert_raises("before g:compact()", function() kept[1]:exp() end)
  end)
end)
