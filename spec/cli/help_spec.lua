local Catalogue = require "gtrain.help.catalogue"
local support = require "spec.support"

local SOURCES = {
  ["lua/toy/init.lua"] = [[
---A toy.
---@class gtrain
local gt = {}

---Makes a box.
---Second line.
---@param size integer | { w: number, h: number } How large,
---  in cells.
---@param visit? fun(a: number, b: string): boolean
---@return gtrain.Box box # The new one.
function gt.box(size, visit) end

gt.tools = require "toy.tools"

gt.hammer = gt.tools.hammer

---Lacks a type.
function gt.untyped(x) end

function gt.bare() end

return gt]],
  ["lua/toy/box.lua"] = [[
---Holds things.
---@class gtrain.Box: gtrain.Thing
---@field lid? "open"|"half shut" Its state.
---@field private secret integer
local Box = {}

---@private
function Box:hidden() end

---@class gtrain.Thing
---How heavy.
---@field weight number

---@class gtrain.Internal
local Internal = {}

function Internal:undescribed() end

return Box]],
  ["lua/toy/another_part_of_box.lua"] = [[
local Box = require "toy.box"

---Opens it.
function Box:open() end

function Box:shake() end]],
  ["lua/toy/tools.lua"] = [[
---Useful things.
---@class gtrain.tools
local tools = {}

---Hits.
function tools.hammer() end

return tools]],
}

local function toy_catalogue()
  local function run(path, require) return load(SOURCES[path], "=" .. path, "t", { require = require })() end
  local module = run("lua/toy/init.lua", function() return run "lua/toy/tools.lua" end)
  module.from_c, module.tools.from_c = print, math.abs
  return Catalogue.new(module, SOURCES, { ["gtrain.box"] = { __index = { from_c = math.sin } } })
end

describe("the catalogue of annotations", function()
  local catalogue = toy_catalogue()

  it("separates types that hold spaces from their descriptions", function()
    local entry = catalogue.by_name["gt.box"].entry
    assert.equal("Makes a box.\nSecond line.", entry.description)
    assert.same({
      { name = "size", optional = false, type = "integer | { w: number, h: number }",
        description = "How large, in cells." },
      { name = "visit", optional = true, type = "fun(a: number, b: string): boolean", description = "" },
    }, entry.params)
    assert.same({ { name = "box", type = "gtrain.Box", description = "The new one." } }, entry.returns)
  end)

  it("gathers a class's public members from all files and parents", function()
    local names = {}
    for i, member in ipairs(catalogue.by_name["gtrain.Box"].members) do names[i] = member.name end
    assert.same({ "box.lid", "box:open", "box:shake", "box.weight", "box:from_c" }, names)
  end)

  it("tells a required field from an optional one", function()
    assert.is_true(catalogue.by_name["box.lid"].entry.optional)
    assert.is_false(catalogue.by_name["box.weight"].entry.optional)
  end)

  it("follows a name to where its value is defined", function()
    assert.equal("Hits.", catalogue.by_name["gt.hammer"].entry.description)
    assert.equal("Useful things.", catalogue.by_name["gt.tools"].entry.description)
  end)

  it("finds exactly the public names that lack annotations", function()
    assert.same({ "gt.tools.from_c", "gt.untyped", "gt.bare", "gt.from_c", "box:shake", "box:from_c" },
      catalogue:undocumented())
  end)
end)

describe("gtrain's annotations", function()
  it("cover every public name", function()
    assert.same({}, Catalogue.own():undocumented())
  end)

  it("cover every userdata that has methods", function()
    local described, missing = {}, {}
    for _, topic in ipairs(Catalogue.own().types) do described[topic.name:lower()] = true end
    for name, metatable in pairs(debug.getregistry()) do
      if tostring(name):find "^gtrain%." and next(Catalogue.methods_of(metatable)) and not described[name] then
        missing[#missing + 1] = name
      end
    end
    assert.is_true(described["gtrain.tensor"])
    assert.same({}, missing)
  end)

  it("give a reference page whose links all lead to a section", function()
    local text, status = support.run { "scripts/reference.lua" }
    assert.equal(0, status, text)
    assert.matches("### `gt.zeros(shape, [options])`", text, 1, true)
    local sections = {}
    for heading in text:gmatch "\n## ([^\n]+)" do sections[heading:lower():gsub("%.", "")] = true end
    for anchor in text:gmatch "%]%(#(.-)%)" do assert.is_true(sections[anchor], anchor) end
  end)
end)

describe("gt.help", function()
  local function help(subject)
    local output, status = support.run { "-l", "gt=gtrain", "-e", ("gt.help(%s)"):format(subject) }
    assert.equal(0, status, output)
    return output
  end

  it("describes a function, with the fields of its options", function()
    assert.matches("^gt%.zeros%(shape, %[options%]%)\n\n  A tensor of zeros%..*\n    dtype ", help "gt.zeros")
  end)

  it("spells out the choices that an option takes", function()
    assert.matches('\n  Activation +"relu"|', help "gt.DenseMat")
  end)

  it("knows the type of each kind of object", function()
    for type, value in pairs {
      graph = "gt.graph()", node = "gt.graph():param(1)", layer = "gt.DenseMat { units = 1 }",
      loss = "gt.loss.mse()", optimizer = "gt.optim.sgd {}", conn = "gt.conn(2, { { 1, 2 } })",
    } do
      assert.matches("^gtrain%." .. type .. "\n", help(value))
    end
  end)

  it("describes a method written in C", function()
    assert.matches("^tensor:norm%(", help "gt.ones(1).norm")
  end)

  it("lists the methods of a value", function()
    assert.matches("\n  tensor:matmul +The matrix product%.\n", help "gt.ones(1)")
  end)

  it("takes a name, with or without its owner", function()
    assert.equal(help "gt.zeros", help "'zeros'")
    assert.equal(help "'tensor:allclose'", help "'x:allclose'")
  end)

  it("searches the descriptions for other words", function()
    assert.matches("gt.linspace", help "'evenly spaced'", 1, true)
  end)

  it("finds words in any order and form", function()
    for _, words in ipairs { "'stop gradient'", "'gradients, stopping'" } do
      assert.matches("node:detach", help(words), 1, true)
    end
    assert.matches("^gt%.LayerNorm", help "'layer norm'")
    assert.matches("^No help for", help "'stop qwerty'")
  end)

  it("knows the words that other frameworks have for fit's options", function()
    assert.matches("on_step", help "'callback'", 1, true)
    assert.matches("examples.weights", help "'sample weight'", 1, true)
  end)

  it("lists first what has the words in its name", function()
    assert.matches("^[^\n]*\n\n  examples%.weights", help "'row weights'")
    assert.matches("schedule", (help "'learning rate schedule'"):match "\n.*")
  end)

  it("searches parameters and their choices last", function()
    assert.matches("tensor:allclose", help "'rtol atol default'", 1, true)
    assert.matches("Activation", help "'gelu'", 1, true)
  end)

  it("suggests a name that is spelt almost alike", function()
    assert.equal("No help for \"gt.linsapce\". Did you mean 'linspace'?\n", help "'gt.linsapce'")
  end)

  it("says when it knows nothing", function()
    assert.matches('^No help for "qwerty"', help "'qwerty'")
    assert.matches("^No help for a function defined at %(command line%):1", help "function() end")
  end)

  it("has a page for every public name", function()
    local output, status = support.run { "-e", [[
      for _, topic in ipairs(require("gtrain.help.catalogue").own().topics) do
        require("gtrain").help(topic.name)
      end]] }
    assert.equal(0, status, output)
    assert.no.matches("No help for", output)
  end)

  it("is not loaded with the module", function()
    assert.equal("nil\n", (support.run { "-l", "gtrain", "-e", "print(package.loaded['gtrain.help.annotations'])" }))
  end)
end)
