local gt = require "gtrain"
local support = require "spec.support"

local assert_close, assert_raises = support.assert_close, support.assert_raises

local function inputs(shape) return gt.graph { device = "cpu" }:input(shape) end

local function values(list, row) return list[1]:graph():output(list):predict({ row })[1]:totable() end

describe("a reduction along a dimension", function()
  it("gives the sums of a list of three dimensions", function()
    local x, row = inputs { 2, 3, 2 }, { 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12 }
    for dim, expected in pairs {
      { 8, 10, 12, 14, 16, 18, shape = { 3, 2 } }, { 9, 12, 27, 30, shape = { 2, 2 } },
      { 3, 7, 11, 15, 19, 23, shape = { 2, 3 } }, [-2] = { 9, 12, 27, 30, shape = { 2, 2 } },
    } do
      local sums = gt.sum(x, dim)
      assert.same(expected.shape, sums.shape)
      assert.same({ table.unpack(expected) }, values(sums, row))
    end
  end)

  it("gives means and logarithms of sums of exponentials", function()
    local x, row = inputs { 2, 2 }, { 1, 1000, 3, 1000 }
    assert_close({ 2, 1000 }, values(gt.mean(x, 1), row))
    assert_close({ math.log(math.exp(1) + math.exp(3)), 1000 + math.log(2) }, values(gt.logsumexp(x, 1), row))
  end)

  it("gives a node for a flat list", function()
    assert_close({ 2 }, values({ gt.mean(inputs(3), 1) }, { 1, 2, 3 }))
  end)

  it("does not take a layer's second result for a dimension", function()
    local network = gt.Network { edges = { { 1, "dim" } }, inputs = { 1 }, outputs = { "dim" } }
    assert.equal("divide", gt.mean(network(inputs(1))):op())
    assert.equal("add", gt.sum(gt.LSTM { units = 2 }(inputs { 2, 1 })):op())
    assert.equal("add", gt.sum(gt.layer { call = function(_, x) return x, x[1] end }(inputs(2))):op())
  end)

  it("refuses what is no dimension, and adds no nodes", function()
    local x = inputs { 2, 3 }
    for _, name in ipairs { "sum", "mean", "logsumexp" } do
      for _, dim in ipairs { 0, 3, -3, 1.5, "1", { dim = 1 }, { axis = 1 }, { 1, 2 } } do
        assert_raises(("gt.%s: dim must be from 1 to 2"):format(name), function() gt[name](x, dim) end)
      end
      assert_raises("only a list and a dimension", function() gt[name](x, 1, { keepdim = true }) end)
    end
    assert_raises("use x:max(dim)", function() gt.max(x, 1) end)
    assert_raises("use x:min(dim)", function() gt.min(x, 2) end)
    assert.equal(6, x[1]:graph():size().nodes)
  end)
end)

describe("gt.less and gt.select on lists", function()
  it("work item by item, and repeat a scalar", function()
    local x, row = inputs { 2, 2 }, { 1, -2, 3, 4 }
    local kept = gt.select(gt.less(0, x), x, x[4] * 10)
    assert.same({ 2, 2 }, kept.shape)
    assert.same({ 1, 40, 3, 4 }, values(kept, row))
    assert.same({ 0, 1, 0, 0 }, values(gt.less(x, x:transpose()), row))
    assert.same({ 1, 0, 0, 4 }, values(gt.select(gt.tensor { { 1, 0 }, { 0, 1 } }, x, 0), row))
  end)

  it("refuse lists of different shapes", function()
    local x = inputs { 2, 2 }
    assert_raises("gt.select: the lists have the shapes 2 and 2 x 2", function() gt.select(x:at(1), x, 0) end)
  end)

  it("find the last real step of a padded sequence", function()
    local tokens, embedding = inputs(4), gt.Embedding { count = 3, dim = 1, initializer = { { 0 }, { 20 }, { 30 } } }
    local last = gt.lookup(embedding(tokens), gt.sum(gt.less(1, tokens)))
    local g = tokens[1]:graph():output(last)
    assert.same({ { 30 }, { 20 } }, g:predict({ { 2, 3, 1, 1 }, { 3, 3, 3, 2 } }):totable())
  end)
end)

describe("a call of a graph", function()
  it("says what to do instead", function()
    local x = inputs(1)
    assert_raises("use g:predict(x)", function() (x[1]:graph() --[[@as any]])(x) end)
  end)
end)
