local gt = require "gtrain"
local lfs = require "lfs"
local support = require "spec.support"

local function small_net()
  gt.seed(1)
  return gt.sequential {
    input_dim = 3,
    gt.DenseMat { units = 4, activation = "tanh", name = "hidden" },
    gt.DenseMat { units = 2, name = "head" },
  }
end

local function saved(g, name)
  local path = support.temporary_file(name or "model.gtrain")
  g:save(path)
  return path
end

local function reloaded(g) return gt.load(saved(g)) end

local function structure(g)
  local m = g:matrices()
  local result = { input_ids = m.input_ids, output_ids = m.output_ids }
  for _, name in ipairs { "op_type", "operands", "param_index", "param_values", "trainable" } do
    result[name] = m[name]:totable()
  end
  return result
end

local X = { { 0.5, -1, 2 }, { 1, 0.25, -0.75 } }

-- A second writer, from the layout in the headers of src/io/model alone.
local function zlib_of_varints(numbers)
  local bytes, a, b = "", 1, 0
  for _, number in ipairs(numbers) do
    while number >= 0x80 do bytes, number = bytes .. string.char(number & 0x7f | 0x80), number >> 7 end
    bytes = bytes .. string.char(number)
  end
  for i = 1, #bytes do
    a = (a + bytes:byte(i)) % 65521
    b = (b + a) % 65521
  end
  return "\x78\x01\x01" .. string.pack("<I2I2", #bytes, #bytes ~ 0xffff) .. bytes .. string.pack(">I2I2", b, a)
end

-- y = w * x with w = 3: flags, six counts, one role, three nodes, one output, and a block of parameters holding w.
local PARTS = { "flags", "counts", "roles", "x", "w", "product", "outputs", "block", "rest" }
local SOUND = {
  flags = { 0 }, counts = { 3, 1, 0, 1, 0, 1 }, roles = { 1 }, x = { 3, 0 }, w = { 0, 0 }, product = { 1, 0, 2 },
  outputs = { 4 }, block = { 0, 1, 1, 0, 2 }, rest = {},
}
local LAYER = '{"layers":[{"name":"gain","kind":"layer","parameters":[{"name":"w","block":1,"shape":[1]}],'
  .. '"children":[],"calls":[]}],"names":[]}'

local function written_by_hand(changes)
  local numbers = {}
  for _, part in ipairs(PARTS) do
    for _, number in ipairs(changes[part] or SOUND[part]) do numbers[#numbers + 1] = number end
  end
  local wiring, values = changes.wiring or zlib_of_varints(numbers), string.pack("<f", 3)
  local description, format = changes.description or LAYER, changes.format or "1"
  local crc = support.crc32(string.pack("<zzzz", "gtrain.description", description, "gtrain.format", format)
    .. string.pack("<zzi8i8", "values", "F32", 1, 1) .. values
    .. string.pack("<zzi8i8", "wiring", "U8", 1, #wiring) .. wiring)
  local header = ('{"__metadata__":{"gtrain.format":%q,"gtrain.description":%q,"gtrain.crc32":"%08x"},'
    .. '"values":{"dtype":"F32","shape":[1],"data_offsets":[0,4]},'
    .. '"wiring":{"dtype":"U8","shape":[%d],"data_offsets":[4,%d]}}')
    :format(format, description, crc, #wiring, 4 + #wiring)
  return support.temporary_file("by_hand.gtrain", string.pack("<s8", header) .. values .. wiring)
end

describe("a saved and loaded graph", function()
  support.each_device(function(device)
    it("predicts the same bits", function()
      local g = small_net():configure { device = device }
      g:fit({ x = X, y = { 1, 2 } }, { loss = "cross_entropy", epochs = 3, progress = false })
      assert.same(g:predict(X):totable(), gt.load(saved(g), { device = device }):predict(X):totable())
    end)
  end)

  it("has every op, with the same ids", function()
    local g = gt.graph()
    local x, w = g:input(2), g:param(0.5)
    local y = { gt.select(gt.less(x[1], w), x[1] ^ w / x[2], -x[2] - w), gt.max(x) * g:random() }
    y[#y + 1] = gt.min(x) + g:training()
    for _, name in ipairs { "exp", "log", "sqrt", "abs", "sin", "cos", "tanh", "sigmoid", "relu", "softplus", "erf" } do
      y[#y + 1] = w[name](w * x[1]):detach()
    end
    y[#y + 1] = gt.grad(gt.grad((w * x[1]):sin(), { w })[1], { w })[1]
    assert.same(structure(g:output(y)), structure(reloaded(g)))
  end)

  it("keeps its ids through edits, compaction included", function()
    for seed = 1, 8 do
      local g = small_net()
      gt.seed(seed)
      local hidden, head = g:layer(1), g:layer(2)
      g:tie(hidden:node("bias", 1), head:node("bias", 2))
      g:connect(g:inputs()[1], head:unit(1), 0.5)
      g:replace(hidden:node("weights", 1, 1), hidden:node("weights", 1, 1):abs())
      g:prune { fraction = seed / 10 }
      hidden:grow(2)
      if seed % 2 == 0 then g:prune(hidden:node("bias", 1)) end
      if seed % 3 == 0 then g:compact() end
      local copy = reloaded(g)
      assert.same(structure(g), structure(copy))
      assert.same(hidden:mask("weights"):totable(), copy:layer(1):mask("weights"):totable())
    end
  end)

  it("lets a tied id mean the parameter that it became, and a pruned one nothing", function()
    local g = gt.graph()
    local a, b, c = g:param(1), g:param(2), g:param(3)
    g:output { a + b + c }:tie(a, b)
    g:prune(c)
    local copy = reloaded(g)
    assert.equal(copy:node(1), copy:node(2))
    support.assert_raises("removed", function() copy:node(3) end)
  end)

  it("keeps inputs that are not in the order of their ids", function()
    local g = gt.graph()
    local x = g:input(2)
    local m = g:output { x[1] - x[2] }:matrices()
    m.input_ids = { 2, 1 }
    assert.same({ 3 }, reloaded(gt.from_matrices(m)):predict { 2, 5 }:totable())
  end)

  it("draws the same random numbers after a compaction has dropped a stream", function()
    local g = gt.graph()
    g:random()
    g:output { g:random() }:compact()
    local function draws(graph)
      gt.seed(5)
      return graph:output { graph:outputs()[1], graph:random() }:predict():totable()
    end
    assert.same(draws(reloaded(g)), draws(g))
  end)

  it("keeps frozen parameters frozen, and able to thaw", function()
    local g = small_net()
    g:freeze(g:layer(1))
    local copy = reloaded(g)
    assert.equal(4 * 2 + 2, copy:stats().params)
    copy:unfreeze(copy:layer(1))
    assert.equal(3 * 4 + 4 + 4 * 2 + 2, copy:stats().params)
  end)

  it("keeps values that are not finite", function()
    local g = gt.graph()
    assert.equal(-math.huge, reloaded(g:output { g:const(-math.huge) }):predict():get(1, 1))
  end)

  it("may be empty", function()
    assert.equal(0, reloaded(gt.graph()):size().nodes)
  end)

  it("finds named parameters, whatever bytes their names hold", function()
    local g = gt.graph()
    local names = { 'a "b"\n\\', "caf\xe9", "\0", "é" }
    for i, name in ipairs(names) do g:param(i, name) end
    local copy = reloaded(g)
    for i, name in ipairs(names) do assert.equal(i, copy:node(name):value()) end
  end)

  it("has its layers, nested ones too", function()
    local inner = gt.DenseMat { units = 3, name = "inner" }
    local g = gt.sequential { input_dim = 3, gt.layer { name = "outer", call = function(self, x)
      return { inner(x)[1] * self:param("gain", 1, 2.5)[1] }
    end } }
    local copy = reloaded(g)
    assert.equal(g:summary(), copy:summary())
    assert.same({ 2.5 }, copy:layer("outer"):get("gain"):totable())
    assert.equal(inner:unit(2):id(), copy:layer("inner"):unit(2):id())
    copy:freeze(copy:layer("outer"))
    assert.equal(0, copy:stats().params)
  end)

  it("can call a DenseMat again, with its activation", function()
    local g = small_net()
    local copy = reloaded(g)
    for _, graph in ipairs { g, copy } do graph:output(graph:layer("hidden")(graph:inputs())) end
    assert.same(g:predict(X):totable(), copy:predict(X):totable())
  end)

  it("refuses to call a layer whose code was Lua, however often it is saved", function()
    local g = gt.sequential { input_dim = 3, gt.DenseMat { units = 2, activation = function(z) return z * z end } }
    local copy = reloaded(reloaded(g))
    support.assert_raises("cannot be called after loading", function() copy:layer(1)(copy:inputs()) end)
  end)

  it("names the kind of a built-in layer that cannot be called again", function()
    local copy = reloaded(gt.sequential { input_shape = { 1, 3, 3 }, gt.Conv2d { filters = 1, size = 2 } })
    support.assert_raises("a layer of the kind Conv2d cannot be called", function() copy:layer(1)(copy:inputs()) end)
  end)

  it("says that a custom loss was left behind, until another is fitted", function()
    local g, data = gt.sequential { input_dim = 1, gt.DenseMat { units = 2 } }, { x = { 1 }, y = { 0 } }
    local loss = gt.loss.custom(function(y, p) return (p[1] - y[1]) ^ 2 + p[2] ^ 2 end)
    g:fit(data, { loss = loss, progress = false })
    assert.is_nil(g:evaluate(data).rmse) -- two outputs have one target
    for _, copy in ipairs { reloaded(g), reloaded(reloaded(g)), reloaded(g:clone()) } do
      support.assert_raises("custom losses are not saved", function() copy:evaluate(data) end)
      copy:fit({ x = { 1 }, y = { { 0, 0 } } }, { loss = "mse", progress = false })
      assert.is_number(reloaded(copy):evaluate({ x = { 1 }, y = { { 0, 0 } } }).rmse)
    end
  end)

  it("can grow a pruned layer", function()
    local g = small_net()
    g:prune { fraction = 0.5, layers = { 1 } }
    local layer = reloaded(g):layer(1)
    assert.equal(6, layer:grow(100))
    assert.equal(12, layer:mask("weights"):sum())
  end)

  it("evaluates with the last built-in loss and its options", function()
    for loss, y in pairs {
      [gt.loss.huber { delta = 0.1 }] = { { 3, 4 }, { 5, 6 } },
      [gt.loss.cross_entropy { class_weights = { 0.3, 4 } }] = { 1, 2 },
    } do
      local g, data = small_net(), { x = X, y = y }
      g:fit(data, { loss = loss, progress = false })
      assert.same(g:evaluate(data, loss), reloaded(g):evaluate(data))
    end
  end)

  it("asks for a loss when the last one was custom", function()
    local g = small_net()
    g:fit({ x = X }, { loss = gt.loss.custom(function(_, y) return y[1] * y[1] end), progress = false })
    support.assert_raises("name a loss", function() reloaded(g):evaluate { x = X } end)
  end)

  it("encodes a new table as the training file was", function()
    local train = support.temporary_file("train.csv", 'size,"col""our",kind\n1,red,b\n2,grün,a\n6,red,a\n')
    local data, g = gt.data.csv(train, { target = "kind" }), small_net()
    g:fit(data, { loss = "cross_entropy", progress = false })
    local new = support.temporary_file("new.csv", '"col""our",note,size\nred,x,\ngrün,y,5\n')
    local read = gt.data.csv(new, { like = reloaded(g), quiet = true })
    assert.same({ { 3, 0, 1 }, { 5, 1, 0 } }, read.x:totable())
    assert.same({ "a", "b" }, read.classes)
  end)

  it("takes a graph's options", function()
    local path = saved(small_net())
    assert.equal("reference", gt.load(path, { engine = "reference" }):settings().engine)
    support.assert_raises("did you mean 'engine'", function() gt.load(path, { engin = "scalar" }) end)
  end)
end)

describe("the model file", function()
  it("is the same bytes for the same graph", function()
    local path = saved(small_net())
    assert.equal(support.read_file(path), support.read_file(saved(gt.load(path))))
  end)

  it("is at most 1.2 times a dense model's parameters", function()
    for _, sizes in ipairs { { 30, 64, 64, 1 }, { 784, 256, 128, 10 } } do
      local options = { input_dim = sizes[1] }
      for i = 2, #sizes do options[i - 1] = gt.DenseMat { units = sizes[i], activation = "relu" } end
      local g <close> = gt.sequential(options)
      assert.is_true(lfs.attributes(saved(g), "size") <= 1.2 * 4 * g:stats().params)
    end
  end)

  it("may be gzipped", function()
    local g = small_net()
    assert.same(structure(g), structure(gt.load(saved(g, "model.gtrain.gz"))))
  end)

  it("is read as its specification says", function()
    local g = gt.load(written_by_hand {})
    assert.same({ { 6 } }, g:predict { 2 }:totable())
    assert.same({ 3 }, g:layer("gain"):get("w"):totable())
  end)

  describe("with dots", function()
    -- x * w + w * x: the lists { x, w } and { w, x }, then their dot, which the one run covers.
    local function with_dot(changes)
      local parts = { 255, 2, 0, 2, 255, 2, 2, 1, 254, 4, 6, 1, 2, 2, 1, 0 }
      for place, number in pairs(changes) do parts[place] = number end
      return written_by_hand {
        format = "2", flags = { 2 }, counts = { 5, 1, 0, 1, 0, 1 }, product = parts, outputs = changes.outputs or { 8 },
      }
    end

    it("is read as its specification says", function()
      local g = gt.load(with_dot {})
      assert.same({ { 12 } }, g:predict { 2 }:totable())
      assert.equal("gtrain.node 5: add(3, 4)", tostring(g:outputs()[1]))
      assert.equal("gtrain.node 4: multiply(2, 1)", tostring(g:node(4)))
    end)

    for flaw, case in pairs {
      ["a list of one"] = { "a list's length", { [2] = 1 } },
      ["a member that comes later"] = { "a list's member", { [4] = 6 } },
      ["a list as a member"] = { "runs of dots", { [8] = 2 } },
      ["a dot of a plain node"] = { "runs of dots", { [10] = 0 } },
      ["no run"] = { "runs of dots", { [12] = 0 } },
      ["a run that starts early"] = { "runs of dots", { [13] = 1, [14] = 3 } },
      ["a run past the end"] = { "runs of dots", { [16] = 1 } },
      ["a list as an output"] = { "is a removed node or a list", { outputs = { 6 } } },
    } do
      it("is refused for " .. flaw, function()
        support.assert_raises(case[1], function() gt.load(with_dot(case[2])) end)
      end)
    end

    it("of format 2 still opens", function()
      -- The weight from input i to unit j is i * j, and the biases are 1 and -1.
      local g = gt.load "spec/fixtures/format_2_dots.gtrain"
      assert.same({ 37, 71 }, g:predict(gt.ones(8)):totable())
      assert.same({ 50, 58 }, { g:outputs()[1]:id(), g:outputs()[2]:id() })
    end)
  end)

  it("of format 2 with repeats still opens", function()
    -- Each of 3 steps doubles the state and adds the sum of the squares of its item, which a map makes.
    local g = gt.load "spec/fixtures/format_2_repeats.gtrain"
    assert.same({ 5, 35, 131 }, g:predict { 1, 2, 3, 4, 5, 6 }:totable())
    assert.same({ 2 }, g:layer("gain"):get("w"):totable())
    g:replace(g:outputs()[2], 0)
    assert.same({ 5, 0, 61 }, g:predict { 1, 2, 3, 4, 5, 6 }:totable())
  end)

  it("of format 1 still opens", function()
    -- Logits: (gain * relu(size - 2 * [colour=red] + 1), -size), with gain = 0.5 and the weight of colour=blue pruned.
    local g = gt.load "spec/fixtures/format_1.gtrain"
    local new = support.temporary_file("new.csv", "kind,size,colour\nno,4,red\nyes,-3,blue\n")
    local data = gt.data.csv(new, { like = g })
    assert.same({ { 1.5, -4 }, { 0, 3 } }, g:predict(data.x):totable())
    support.assert_close({ loss = (math.log(1 + math.exp(-5.5)) + math.log(1 + math.exp(-3))) / 2, accuracy = 1 },
      g:evaluate(data))
    assert.same({ { 1 }, { 0 }, { 1 } }, g:layer("hidden"):mask("weights"):totable())
    assert.equal(g:node("gain"), g:node("tied to gain"))
    assert.equal(3, g:stats().params)
  end)

  it("is refused by name when cut short anywhere", function()
    local bytes, path = support.read_file(saved(small_net())), support.temporary_file "cut.gtrain"
    for length = 0, #bytes - 1 do
      support.write_file(path, bytes:sub(1, length))
      support.assert_raises(path .. ": the file is cut short", function() gt.load(path) end)
    end
  end)

  it("is refused by name when any byte is altered", function()
    local bytes, path = support.read_file(saved(small_net())), support.temporary_file "altered.gtrain"
    for at = 1, #bytes do
      support.write_file(path, bytes:sub(1, at - 1) .. string.char(bytes:byte(at) ~ 1 << at % 8) .. bytes:sub(at + 1))
      support.assert_raises(path, function() gt.load(path) end)
    end
  end)

  it("is told from other files", function()
    local tensors = support.temporary_file "weights.safetensors"
    gt.write(tensors, { w = { 1 } })
    support.assert_raises("not a gtrain model", function() gt.load(tensors) end)
    local script = support.temporary_file("model.lua", "os.exit(3) -- not a model at all")
    support.assert_raises("it is a Lua script, not a gtrain model", function() gt.load(script) end)
    support.assert_raises("No such file", function() gt.load(script .. "x") end)
  end)

  for message, changes in pairs {
    ["format version 3, from a newer gtrain"] = { format = "3" },
    ["the format version is '1x'"] = { format = "1x" },
    ["op 99, which gtrain"] = { product = { 99, 0, 2 } },
    ["op 254, which gtrain"] = { product = { 254, 0, 2 } },
    ["the set of flags is out of range"] = { flags = { 8 } },
    ["the number of nodes is out of range"] = { counts = { 900000000, 1, 0, 1, 0, 1 } },
    ["it has 1 inputs; expected 2"] = { counts = { 3, 2, 0, 1, 0, 1 } },
    ["two inputs stand for column 1"] = { counts = { 3, 2, 0, 1, 0, 1 }, w = { 3, 0 } },
    ["a value's role is out of range"] = { roles = { 3 } },
    ["a value's slot is out of range"] = { product = { 0, 0 } },
    ["an input's column is out of range"] = { x = { 3, 2 } },
    ["a random stream is out of range"] = { w = { gt.ops.random, 0 } },
    ["an operand is out of range"] = { product = { 1, 0, 6 } },
    ["a cycle through node 3"] = { product = { 1, 0, 4 } },
    ["node 3 reads a removed node"] = { w = { gt.ops.removed, 1 } },
    ["node 2 is tied to node 2"] = { w = { gt.ops.removed, 2 } },
    ["output 1 is a removed node"] = { product = { gt.ops.removed, 1 } },
    ["an output is out of range"] = { outputs = { 1 } },
    ["a position in a block is out of range"] = { block = { 0, 1, 1, 1, 2 } },
    ["node 3 is listed as a parameter"] = { block = { 0, 1, 1, 0, 4 } },
    ["it breaks off at a block's size"] = { block = { 0 } },
    ["it breaks off at the set of flags"] = { wiring = "not zlib" },
    ["does not end after its last block"] = { rest = { 0 } },
    ["its description is damaged"] = { description = "os.exit(3)" },
    ["its list of named parameters is damaged"] = { description = '{"layers":[],"names":[{"name":"w","block":1}]}' },
  } do
    it("is refused with: " .. message, function()
      support.assert_raises(message, function() gt.load(written_by_hand(changes)) end)
    end)
  end

  for flaw, change in pairs {
    ["a block that is not there"] = { '"block":1', '"block":2' },
    ["another shape than its block's"] = { '"shape":%[1%]', '"shape":[2]' },
    ["itself as a child"] = { '"children":%[%]', '"children":[1]' },
    ["parameters in place of units"] = { '"calls":%[%]', '"calls":[1,1]' },
    ["a product without weights"] = { '"calls"', '"dense":{},"calls"' },
  } do
    it("is refused for a layer with " .. flaw, function()
      local path = written_by_hand { description = LAYER:gsub(change[1], change[2]) }
      support.assert_raises("its list of layers is damaged", function() gt.load(path) end)
    end)
  end

  it("stays whole when a save runs out of room or is killed", function()
    local path = saved(small_net())
    local before = support.read_file(path)
    local save = support.command { "-e", ([[local gt = require "gtrain"
      gt.sequential { input_dim = 100, gt.DenseMat { units = 100 } }:save(%q)]]):format(path) }
    assert.matches("save: cannot write .*too large", (support.shell("trap '' XFSZ; ulimit -f 16; " .. save)))
    assert.is_true(select(2, support.shell("ulimit -c 0; ulimit -f 16; " .. save)) > 128)
    assert.equal(before, support.read_file(path))
  end)

  local probe = "perl -MFcntl -e 'exit !sysopen F, shift, 020000000 | O_DIRECTORY | O_WRONLY' " -- O_TMPFILE
  local has_unnamed_files = select(2, support.shell(probe .. support.quote(support.temporary_folder()))) == 0
  local where_unnamed = has_unnamed_files and it or function(behaviour) pending(behaviour .. " (needs O_TMPFILE)") end

  where_unnamed("leaves nothing behind when a save is killed", function()
    local folder = support.temporary_folder()
    local save = support.command { "-e", ([[local gt = require "gtrain"
      gt.sequential { input_dim = 100, gt.DenseMat { units = 100 } }:save(%q)]]):format(folder .. "/model") }
    assert.is_true(select(2, support.shell("ulimit -c 0; ulimit -f 16; " .. save)) > 128)
    assert.equal("", (support.shell("ls -A " .. support.quote(folder))))
  end)
end)
