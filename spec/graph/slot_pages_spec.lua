-- A layer's weights store no operands. No script may be able to tell.
local gt = require "gtrain"
local support = require "spec.support"

local SIDE = 72 -- so that the weights fill several pages of nodes

local function numbered(offset) return (gt.arange(SIDE * SIDE) + offset):reshape { SIDE, SIDE } end

local function two_layers(kind, density)
  local layers = {}
  for i = 1, 2 do layers[i] = gt[kind] { units = SIDE, density = density } end
  local g = gt.sequential { input_dim = SIDE, device = "cpu", layers[1], layers[2] }
  for i, layer in ipairs(layers) do layer:set("weights", numbered(10000 * i)) end
  return g
end

local function assert_numbered(g, change)
  for i = 1, 2 do
    local expected = numbered(10000 * i)
    if change then change(expected) end
    assert.equal(0, (g:layer(i):get "weights" - expected):abs():max())
  end
end

describe("a dense weight", function()
  it("takes 6 bytes, also in a clone and after loading", function()
    local g <close> = gt.sequential { input_dim = 1024, gt.DenseMat { units = 1024 } }
    local path = support.temporary_file "model.gtrain"
    g:save(path)
    for _, copy in ipairs { g, g:clone(), gt.load(path) } do assert.near(6.1, copy:size().bytes / 2 ^ 20, 0.1) end
  end)
end)

for kind, density in pairs { DenseMat = false, SparseMat = 1 } do
  describe("the weights of a " .. kind, function()
    it("keep their values through an edit, a clone and a file", function()
      local g, path = two_layers(kind, density or nil), support.temporary_file "model.gtrain"
      g:prune { g:layer(1):node("weights", 30, 5), g:layer(2):node("weights", 30, 5) }
      g:save(path)
      for _, copy in ipairs { g, g:clone(), gt.load(path) } do
        assert_numbered(copy, function(weights) weights[30][5] = 0 end)
      end
    end)

    it("keep their values when growth gives one's id to another", function()
      local g = two_layers(kind, density or nil)
      g:prune { g:layer(1):node("weights", 30, 5), g:layer(2):node("weights", 30, 5) }
      for i = 2, 1, -1 do
        g:layer(i):grow(1)
        g:layer(i):node("weights", 30, 5):set(-1)
      end
      assert_numbered(g, function(weights) weights[30][5] = -1 end)
    end)

    it("leave nothing behind when they are taken back", function()
      local g = two_layers(kind, density or nil)
      support.assert_raises("changed my mind", function()
        gt.map(function(row)
          gt[kind] { units = SIDE, density = density or nil }(row)
          error "changed my mind"
        end, { g:inputs() })
      end)
      local constants = {}
      for i = 1, 3000 do constants[i] = g:const(i):exp() and g:param(-i) end
      for i, node in ipairs(constants) do assert.equal(-i, node:value()) end
      assert_numbered(g)
    end)
  end)
end
